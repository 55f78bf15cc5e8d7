"""Makes, joins and removes a cluster's networks in the Engine, which other agents do too."""

import asyncio
import json
import random
import secrets
from collections.abc import Collection
from contextlib import suppress
from ipaddress import IPv4Network
from pathlib import Path

from covey.agent.drivers.docker.engine.api import (
    NOT_FOUND,
    EngineApi,
    Json,
    Refused,
    ignoring,
)
from covey.agent.network.engine.addresses import free_address, free_subnet
from covey.agent.network.engine.snapshot import (
    BLOCK_LABEL,
    SCOPE_LABEL,
    SEGMENT_LABEL,
    Container,
    Network,
    Snapshot,
    labels_of,
    subnets_of,
)
from covey.agent.network.engine.topology import Segment, digest, is_home, network_name
from covey.schemas.errors import CoveyError

CREATOR_LABEL = "covey.directory"

_LIVE = json.dumps({"status": ["created", "running", "paused"]})
_MTU = "com.docker.network.driver.mtu"
_ATTEMPTS = 12
_BACKOFF = 0.05


class EngineNetworks:
    def __init__(self, engine: EngineApi, scope: str, directory: Path) -> None:
        self._engine, self._scope, self._directory = engine, scope, directory

    async def look(self) -> Snapshot:
        containers = await self._engine.call("GET", "/containers/json", all=1, filters=_LIVE)
        return Snapshot.of(self._scope, await self._list(), containers)

    async def ensure(self, segment: Segment) -> None:
        """The loser of a race is refused, and then finds the winner's network."""
        name, refusal = network_name(self._scope, segment), None
        refused: list[IPv4Network] = []
        for attempt in range(_ATTEMPTS):
            await _back_off(attempt)
            existing = await self._list()
            if any(each["Name"] == name for each in existing):
                return
            labels = map(labels_of, existing)
            blocks = {IPv4Network(each[BLOCK_LABEL]) for each in labels if BLOCK_LABEL in each}
            taken = [*refused, *(subnet for each in existing for subnet in subnets_of(each))]
            try:
                place = free_subnet(blocks, taken) or free_subnet([await self._new_block()], taken)
                if place:
                    refused.append(place[1])
                    await self._create(name, segment, *place, existing)
                    return
            except Refused as error:
                refusal = error
        if "pool" in str(refusal).lower() and "overlaps" not in str(refusal):
            raise CoveyError(
                "the Docker Engine has no address range left for a network; remove unused networks "
                "with `docker network prune`, or widen default-address-pools in its daemon.json"
            )
        raise CoveyError(f"the Docker Engine cannot create the network {name}: {refusal}")

    async def join(self, container: Container, segment: Segment, seen: Snapshot) -> Snapshot:
        """Give the container an address on that network, and return the Engine's new state.

        Until a container starts, the Engine only notes its address. So each agent claims one, looks
        again, and withdraws if another container has the same.
        """
        refusal = None
        for attempt in range(_ATTEMPTS):
            if attempt or segment not in seen.networks:
                await _back_off(attempt)
                await self.ensure(segment)
                seen = await self.look()
            if not (network := seen.networks.get(segment)):
                continue
            try:
                address = await self._claim(container, network)
                seen = await self.look()
                now = seen.networks.get(segment)
                if now and now.id == network.id and [*now.addresses.values()].count(address) < 2:
                    return seen
                await self.part(container, network)
            except Refused as error:
                refusal = error
        name = network_name(self._scope, segment)
        raise CoveyError(
            f"cannot join the network {name}: {refusal or 'its addresses are contended'}"
        )

    async def part(self, container: Container, network: Network) -> None:
        with ignoring(NOT_FOUND):
            body = {"Container": container.id}
            await self._engine.request("POST", f"/networks/{network.name}/disconnect", body)

    async def remove(self, networks: Collection[str]) -> None:
        """By id. The Engine refuses to remove one that is in use."""
        for network in networks:
            with suppress(Refused):
                await self._engine.request("DELETE", f"/networks/{network}")

    async def remove_unused(self) -> None:
        networks = (await self.look()).networks.values()
        await self.remove([network.id for network in networks if not network.addresses])
        if left := [n.name for n in (await self.look()).networks.values() if not n.addresses]:
            # It can miscount when many containers start or stop at once.
            raise CoveyError(
                f"the Docker Engine takes the empty network {left[0]} to be in use; to remove it, "
                "restart the Engine and run `docker network prune`"
            )

    async def _list(self) -> list[Json]:
        return await self._engine.call("GET", "/networks")

    async def _claim(self, container: Container, network: Network) -> str:
        if container.id in network.addresses:
            await self.part(container, network)
        taken = {address for id, address in network.addresses.items() if id != container.id}
        # A hook must not take the address to which its service's name already leads.
        owner = container.run or container.party.service
        address = free_address(network.subnet, taken, owner, container.slot)
        if address is None:
            raise CoveyError(
                f"the network {network.name} has no address left in {network.subnet}; run fewer "
                "containers in this namespace on one Docker Engine"
            )
        body = {
            "Container": container.id,
            "EndpointConfig": {"IPAMConfig": {"IPv4Address": address}},
        }
        await self._engine.request("POST", f"/networks/{network.name}/connect", body)
        return address

    async def _new_block(self) -> IPv4Network:
        """Have the Engine pick a range from its pools. Only it knows its machine's routes."""
        # Nobody belongs on it, so it is swept away even if this agent is killed.
        nobody = frozenset({f"trial-{secrets.token_hex(4)}"})
        name = network_name(self._scope, nobody)
        body = {"Name": name, "Internal": True, "Labels": self._labels(nobody)}
        made = await self._engine.call("POST", "/networks/create", body)
        try:
            return subnets_of(await self._engine.call("GET", f"/networks/{made['Id']}"))[0]
        finally:
            await self.remove([made["Id"]])

    async def _create(
        self,
        name: str,
        segment: Segment,
        block: IPv4Network,
        subnet: IPv4Network,
        existing: list[Json],
    ) -> None:
        # Before version 25 the Engine can give two networks one name, but never one bridge.
        options = {"com.docker.network.bridge.name": f"br-{digest(name)[:12]}"}
        for each in existing:
            if each["Name"] == "bridge" and _MTU in each["Options"]:
                options[_MTU] = each["Options"][_MTU]  # The Engine's setting covers only that one.
        body = {
            "Name": name,
            "CheckDuplicate": True,
            "Driver": "bridge",
            "Internal": not is_home(segment),
            "EnableIPv6": False,
            "IPAM": {"Config": [{"Subnet": str(subnet), "Gateway": str(subnet[1])}]},
            "Options": options,
            "Labels": self._labels(segment) | {BLOCK_LABEL: str(block)},
        }
        await self._engine.call("POST", "/networks/create", body)

    def _labels(self, segment: Segment) -> dict[str, str]:
        return {
            SCOPE_LABEL: self._scope,
            SEGMENT_LABEL: ",".join(sorted(segment)),
            CREATOR_LABEL: str(self._directory),
        }


async def _back_off(attempt: int) -> None:
    await asyncio.sleep(random.uniform(0, _BACKOFF * attempt))
