"""Removes a stopped agent's network from its machine. It blocks."""

import asyncio
from pathlib import Path

from covey.agent.drivers.docker.engine.finder import EngineFinder
from covey.agent.drivers.docker.files import DockerFiles
from covey.agent.network.backends import Backends
from covey.agent.network.files import NetworkFiles
from covey.agent.node.identity import stored_identity
from covey.schemas.objects.network import Backend


def leave_network(directory: Path) -> None:
    """Stop the agent and its tasks first. Raises a `CoveyError` if something is left."""
    files, known = NetworkFiles(directory), DockerFiles(directory).socket
    used = [backend for backend in Backend if files.mark(backend).exists()]
    if not used:
        return
    identity = stored_identity(directory)
    backends = Backends(
        directory=directory,
        node=identity.node if identity else "",
        address="127.0.0.1",
        cluster=lambda: identity.token.cluster.hex() if identity else "",
        engine=EngineFinder(directory, known.read_text() if known.exists() else "auto"),
    )

    async def leave(kind: Backend) -> None:
        backend = backends.make(kind)
        await backend.open(lambda: None)
        await backend.leave()
        files.mark(kind).unlink()

    for kind in used:
        asyncio.run(leave(kind))
