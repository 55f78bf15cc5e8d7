"""Makes a back end, which is imported only then."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from covey.agent.drivers.docker.engine.finder import EngineFinder
from covey.agent.network.base import NetworkBackend
from covey.agent.network.files import NetworkFiles
from covey.schemas.objects.network import Backend


@dataclass(frozen=True, slots=True, kw_only=True)
class Backends:
    directory: Path
    """The agent's."""
    node: str
    address: str
    cluster: Callable[[], str]
    """Its id, which a new node knows only once it has joined."""
    engine: EngineFinder
    mtu: int | None = None

    def make(self, backend: Backend) -> NetworkBackend:
        root, node, address = NetworkFiles(self.directory).root, self.node, self.address
        root.mkdir(mode=0o700, exist_ok=True)
        if backend is Backend.MESH:
            from covey.agent.network.mesh.backend import MeshBackend

            return MeshBackend(root, node=node, address=address, mtu=self.mtu)
        from covey.agent.network.engine.backend import EngineBackend

        socket = self.engine.socket
        return EngineBackend(
            root, node=node, address=address, cluster=self.cluster(), socket=socket
        )

    async def check_gate(self) -> None:
        """Raises `NetworkUnavailable` if the Engine's containers could not be put on the mesh."""
        # Without root, the mesh itself has the better message.
        if (
            os.geteuid() == 0
            and (socket := self.engine.socket())
            and not await self.engine.problem()
        ):
            from covey.agent.drivers.docker.gate.programs import check_engine, install

            check_engine(socket, await self.engine.info())
            await asyncio.to_thread(install, self.directory)
