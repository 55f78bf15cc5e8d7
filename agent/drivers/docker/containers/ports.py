"""The IP addresses on which the Engine publishes a container's ports."""

import asyncio
import time
from dataclasses import replace

from covey.agent.drivers.base import Published
from covey.agent.drivers.docker.containers.helpers import NO_PROGRAM, HelperContainers
from covey.agent.drivers.docker.engine.api import Refused
from covey.agent.drivers.docker.engine.client import Engine
from covey.agent.node.ports import behind_nat, is_own_address, resolve_node
from covey.schemas.errors import CoveyError

_CACHE_SECONDS = 60.0


class PortResolver:
    def __init__(self, engine: Engine, helpers: HelperContainers) -> None:
        self._engine, self._helpers = engine, helpers
        self._results: dict[str, tuple[bool, float]] = {}
        self._probing = asyncio.Lock()

    async def resolve(self, image: str, ports: tuple[Published, ...]) -> tuple[Published, ...]:
        """Return each port once for each IP address that it is to be bound on."""
        resolved: list[Published] = []
        for port in ports:
            if port.chosen and not await self._can_bind(image, port.address):
                raise CoveyError(
                    f"{port.address} is not an address of this node; change the port's address, "
                    "or keep the service to a node that has it"
                )
            addresses = [port.address] if port.chosen else await self._of_node(image, port)
            resolved += (replace(port, address=address) for address in addresses)
        return tuple(resolved)

    async def _of_node(self, image: str, port: Published) -> list[str]:
        addresses = await resolve_node(port.address, port.outbound)
        if own := [each for each in addresses if await self._can_bind(image, each)]:
            return own
        for inner in behind_nat(addresses):
            if await self._engine_can_bind(image, inner):
                return [inner]
        raise CoveyError(
            f"the Docker Engine cannot publish a port on the node's address, {port.address}; give "
            "the agent another --address, or the port an address, where 0.0.0.0 means all"
        )

    async def _can_bind(self, image: str, address: str) -> bool:
        return is_own_address(address) or await self._engine_can_bind(image, address)

    async def _engine_can_bind(self, image: str, address: str) -> bool:
        """Ask the Engine, since an agent in a container does not see the machine's addresses."""
        async with self._probing:
            works, until = self._results.get(address, (False, 0))
            if time.monotonic() > until:
                works = await self._try(image, address)
                self._results[address] = works, time.monotonic() + _CACHE_SECONDS
        return works

    async def _try(self, image: str, address: str) -> bool:
        """Start a helper. The Engine binds its port before it finds that it has no program."""
        bindings = {"1/tcp": [{"HostIp": address}]}
        config = {"NetworkMode": "bridge", "PortBindings": bindings, "Init": False}
        spec = {"ExposedPorts": {"1/tcp": dict[str, str]()}, "HostConfig": config, "User": "0"}
        async with self._helpers.container(image, spec) as container:
            try:
                await self._engine.request("POST", f"/containers/{container}/start")
            except Refused as refusal:
                if NO_PROGRAM not in str(refusal) and address not in str(refusal):
                    raise
                return NO_PROGRAM in str(refusal)
        return True
