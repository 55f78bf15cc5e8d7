"""A mesh node's part of `covey network check`."""

import asyncio
from contextlib import suppress

from covey.agent.network.mesh.probe_icmp import SMALL, Target, pinging, target_of
from covey.agent.network.mesh.probe_path import try_paths
from covey.agent.network.table import Table
from covey.schemas.api.network import MOST_PEERS_NAMED, NetworkQuery, NodeCheck
from covey.schemas.errors import CoveyError

_TRIES, _TRY_SECONDS = 4, 0.3


async def check_node(node: str, table: Table, query: NetworkQuery) -> NodeCheck:
    """It changes nothing, so it may run while the back end applies a table."""
    config, own = table.config, table.peers.get(node)
    if not (config and own):
        raise CoveyError("it has yet to be given a subnet")
    try:
        if query.paths:
            addresses = {n: table.peers[n].address for n in query.paths if n in table.peers}
            return await try_paths(query.check, node, config.port, addresses)
        targets = {n: target for n in sorted(table.peers) if (target := target_of(table, node, n))}
        lost = await _unanswered({*targets.values(), *map(_small, targets.values())})
    except PermissionError:
        raise CoveyError("its agent may not send test packets; give it CAP_NET_RAW") from None
    failed = [name for name, target in targets.items() if target in lost]
    return NodeCheck(
        check=query.check,
        pinged=len(targets),
        failed=len(failed),
        silent=tuple(n for n in failed if _small(targets[n]) in lost)[:MOST_PEERS_NAMED],
        small_only=tuple(n for n in failed if _small(targets[n]) not in lost)[:MOST_PEERS_NAMED],
    )


def _small(target: Target) -> Target:
    return target._replace(size=SMALL)


async def _unanswered(waiting: set[Target]) -> set[Target]:
    done = asyncio.Event()

    def answered(target: Target) -> None:
        waiting.discard(target)
        if not waiting:
            done.set()

    with pinging(answered) as ping:
        for _ in range(_TRIES):
            for count, target in enumerate(list(waiting), start=1):
                ping(target)
                if count % 32 == 0:
                    await asyncio.sleep(0.002)
            with suppress(TimeoutError):
                async with asyncio.timeout(_TRY_SECONDS if waiting else 0):
                    await done.wait()
    return waiting
