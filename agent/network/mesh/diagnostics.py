"""A mesh node's part of `covey network check`."""

import asyncio
import random
import socket
from contextlib import suppress

from covey.agent.network.mesh.diagnose_firewall import firewall_findings
from covey.agent.network.mesh.dns_server import query_for
from covey.agent.network.mesh.probe_icmp import SMALL, Target, own_address, pinging, target_of
from covey.agent.network.mesh.probe_path import try_paths
from covey.agent.network.mesh.programs import ProgramFailed
from covey.agent.network.table import Table
from covey.schemas.api.network import (
    MOST_PEERS_NAMED,
    Cause,
    NetworkFinding,
    NetworkQuery,
    NodeCheck,
)
from covey.schemas.errors import CoveyError
from covey.schemas.objects.network import NetworkConfig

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
        targets = {n: target for n in table.peers if (target := target_of(table, node, n))}
        lost, firewall, names = await asyncio.gather(
            _unanswered({*targets.values(), *map(_small, targets.values())}),
            _firewall(config, own.subnet),
            _names(own_address(own.subnet)),
        )
    except PermissionError:
        raise CoveyError("its agent may not send test packets; give it CAP_NET_RAW") from None
    failed = [name for name, target in targets.items() if target in lost]
    random.shuffle(failed)  # So that the few which each node names cover a large fleet.
    return NodeCheck(
        check=query.check,
        pinged=len(targets),
        failed=len(failed),
        silent=tuple(n for n in failed if _small(targets[n]) in lost)[:MOST_PEERS_NAMED],
        small_only=tuple(n for n in failed if _small(targets[n]) not in lost)[:MOST_PEERS_NAMED],
        findings=(*firewall, *names),
    )


async def _firewall(config: NetworkConfig, subnet: str) -> list[NetworkFinding]:
    try:
        return await firewall_findings(config, subnet)
    except ProgramFailed as error:
        message = f"Its firewall could not be read: {error}."
        return [NetworkFinding(cause=Cause.FIREWALL, message=message, warning=True)]


async def _names(address: str) -> list[NetworkFinding]:
    """Any reply will do, even that there is no such name."""
    loop = asyncio.get_running_loop()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as resolver:
        resolver.setblocking(False)
        for _ in range(_TRIES):
            with suppress(OSError):
                async with asyncio.timeout(_TRY_SECONDS):
                    resolver.sendto(query_for("check.covey"), (address, 53))
                    await loop.sock_recv(resolver, 512)
                return []
    return [
        NetworkFinding(
            cause=Cause.DNS,
            message="dnsmasq does not answer, so its tasks cannot look up names.",
            cure="The agent starts it again if it ends. Read the agent's log, and check that the "
            "firewall lets the node reach port 53 of its own addresses.",
        )
    ]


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
