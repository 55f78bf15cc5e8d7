"""Watching whether the peers answer full-size packets, at a cost that does not grow with them."""

import asyncio
import random
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice

from covey.agent.network.mesh.diagnose_firewall import firewall_findings
from covey.agent.network.mesh.probe_icmp import Target, pinging, target_of
from covey.agent.network.mesh.programs import ProgramFailed
from covey.agent.network.table import Changed, Table
from covey.common.background import first_to_end
from covey.schemas.api.network import MOST_PEERS_NAMED
from covey.schemas.network import Peer
from covey.schemas.objects.network import NetworkConfig

ROUND_SECONDS = 2.0
PER_ROUND = 32
MISSES = 8
"""In a row, before a peer is unreachable. That outlasts the default COVEY_NODE_TIMEOUT, so a
machine that dies is declared down before every other node reports it."""
MISSES_WHEN_NEW = 12
"""The other end may not have this node's key yet, and WireGuard tries again only after 5 s."""
_FIREWALL_SECONDS = 60


class Reachability:
    """Which peers to ping in each round, and which of them are unreachable. No I/O."""

    def __init__(self) -> None:
        self._allowed: dict[str, int] = {}
        """The misses that each peer is allowed. The next to be pinged comes first."""
        self._misses: dict[str, int] = {}
        """The suspects, which are pinged in every round."""
        self._awaited: list[str] = []

    @property
    def unreachable(self) -> tuple[str, ...]:
        return tuple(sorted(n for n, count in self._misses.items() if count >= self._allowed[n]))

    def add(self, name: str) -> None:
        """A peer that is new, or has changed. One that is unreachable stays so until it answers."""
        if self._misses.get(name, 0) < self._allowed.get(name, 1):
            self._allowed[name] = MISSES_WHEN_NEW
            self._misses.pop(name, None)

    def remove(self, name: str) -> None:
        self.answered(name)
        self._allowed.pop(name, None)

    def answered(self, name: str) -> None:
        if name in self._allowed:
            self._allowed[name] = MISSES
        self._misses.pop(name, None)
        if name in self._awaited:
            self._awaited.remove(name)

    def next_round(self) -> list[str]:
        """Counts the last round's misses, so an agent that was frozen blames nobody for it."""
        for name in self._awaited:
            if name in self._misses or len(self._misses) < MOST_PEERS_NAMED:
                self._misses[name] = self._misses.get(name, 0) + 1
        turn = list(islice((name for name in self._allowed if name not in self._misses), PER_ROUND))
        for name in turn:
            self._allowed[name] = self._allowed.pop(name)
        self._awaited = [*self._misses, *turn]
        return list(self._awaited)


class PeerWatch:
    """Keep `run` going. `changed` is called when one of its public attributes has changed."""

    def __init__(self, node: str, changed: Callable[[], None]) -> None:
        self._node, self._changed = node, changed
        self._reachability = Reachability()
        self._peers: dict[str, tuple[Target, Peer]] = {}
        self._pinged: dict[Target, str] = {}
        self._own: tuple[NetworkConfig, str] | None = None
        self.unreachable: tuple[str, ...] = ()
        self.faults: tuple[str, ...] = ()
        self.warnings: tuple[str, ...] = ()

    def follow(self, table: Table, changed: Changed | None) -> None:
        """Take the peers of a table that has been applied."""
        own = table.peers.get(self._node)
        self._own = (table.config, own.subnet) if table.config and own else None
        if changed is None or changed.config or self._node in changed.peers:
            names = [*self._peers.keys() | table.peers.keys()]
            random.shuffle(names)  # So that a large fleet does not ping the same node at once.
            self._follow(table, names)
        elif changed.peers:
            self._follow(table, changed.peers)

    def _follow(self, table: Table, names: Iterable[str]) -> None:
        for name in names:
            if target := target_of(table, self._node, name):
                entry = target, table.peers[name]
                if self._peers.get(name) != entry:
                    self._peers[name] = entry
                    self._reachability.add(name)
            elif self._peers.pop(name, None):
                self._reachability.remove(name)
        self._announce()

    async def run(self) -> None:
        await first_to_end(self._ping_if_allowed(), self._read_firewall())

    async def _ping_if_allowed(self) -> None:
        try:
            await self._ping_peers()
        except PermissionError:
            self.warnings = ("The agent may not ping its peers. Give it CAP_NET_RAW.",)
            self._changed()
            await asyncio.Event().wait()

    async def _ping_peers(self) -> None:
        with pinging(self._answered, stand_in=True) as ping:
            while True:
                self._pinged = {self._peers[n][0]: n for n in self._reachability.next_round()}
                self._announce()
                for target in self._pinged:
                    ping(target)
                await asyncio.sleep(ROUND_SECONDS)

    async def _read_firewall(self) -> None:
        """Pings are not forwarded, so they pass a firewall that drops all that tasks send."""
        pause = 5
        while True:
            await asyncio.sleep(pause)
            if self._own:
                with suppress(ProgramFailed):
                    found = await firewall_findings(*self._own)
                    faults = tuple(f"{f.message} {f.cure}" for f in found if not f.warning)
                    if faults != self.faults:
                        self.faults = faults
                        self._changed()
                pause = 5 if self.faults else _FIREWALL_SECONDS

    def _answered(self, target: Target) -> None:
        if name := self._pinged.get(target):
            self._reachability.answered(name)
            self._announce()

    def _announce(self) -> None:
        if (now := self._reachability.unreachable) != self.unreachable:
            self.unreachable = now
            self._changed()
