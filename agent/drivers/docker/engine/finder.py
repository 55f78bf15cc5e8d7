"""Finds the node's Docker Engine, or explains why it is unusable, without loading the driver."""

import asyncio
import os
import pwd
from contextlib import suppress
from pathlib import Path
from typing import Any

from covey.agent.drivers.docker.engine.api import EngineError
from covey.agent.drivers.docker.engine.minimal_client import MinimalEngine

_TIMEOUT = 2.0
_CONTEXTS = "Covey does not follow `docker context`, so give the socket as COVEY_DOCKER_SOCKET"


def usual_sockets() -> list[Path]:
    """Where the Engine may listen: by DOCKER_HOST if that is set, else in the usual places."""
    if host := os.environ.get("DOCKER_HOST"):
        return [Path(host.removeprefix("unix://"))] if host.startswith("unix://") else []
    runtime = os.environ.get("XDG_RUNTIME_DIR", "/run")
    desktop = Path(os.path.expanduser("~/.docker/run/docker.sock"))
    return [Path("/var/run/docker.sock"), Path(runtime, "docker.sock"), desktop]


def find_socket() -> Path | None:
    return next((place for place in usual_sockets() if os.access(place, os.R_OK | os.W_OK)), None)


class EngineFinder:
    def __init__(self, directory: Path, setting: str) -> None:
        """`setting` is a socket's path, `auto` or `off`."""
        self.off = setting == "off"
        self._setting = setting
        self._mark = directory / "uses-docker"

    @property
    def used(self) -> bool:
        """Whether containers of this agent may exist."""
        return self._mark.exists()

    def note_use(self) -> None:
        self._mark.touch()

    def socket(self) -> Path | None:
        if self._setting != "auto":
            return None if self.off else Path(self._setting)
        return find_socket()

    async def answers(self) -> bool:
        version = await self._ask("/version")
        return version is not None and not _is_podman(version)

    async def offers_containers(self) -> bool:
        """A node that has run containers goes on offering to while its Engine restarts."""
        version = await self._ask("/version")
        return self.used if version is None else not _is_podman(version)

    async def info(self) -> dict[str, Any]:
        """How the Engine is set up. It is empty if the Engine does not answer."""
        return await self._ask("/info") or {}

    async def data_root(self) -> Path | None:
        """Where the Engine keeps its images and containers."""
        root = (await self.info()).get("DockerRootDir")
        return Path(root) if root else None

    async def problem(self) -> str | None:
        """Return why the Engine is unusable and what to do. None if it works or there is none."""
        if self.off:
            return None
        if (version := await self._ask("/version")) is None:
            return self._why_unreachable()
        if _is_podman(version):
            return (
                f"{self.socket()} is Podman's socket, and Covey runs containers only on a Docker "
                "Engine. Install one, and give its socket as COVEY_DOCKER_SOCKET."
            )
        return None

    def _why_unreachable(self) -> str | None:
        given = self._setting != "auto"
        host = "" if given else os.environ.get("DOCKER_HOST", "")
        if host and not host.startswith("unix://"):
            return "DOCKER_HOST is not a unix:// address. Run the agent on the Engine's machine."
        places = [found] if (found := self.socket()) else usual_sockets()
        for place in places:
            try:
                place.stat()
            except PermissionError:
                return _denied(place)
            except OSError:
                continue
            if not os.access(place, os.R_OK | os.W_OK):
                return _denied(place)
            return f"The Docker Engine does not answer at {place}. Start it; or {_CONTEXTS}."
        if given or host:
            return f"There is no socket at {places[0]}. Start the Docker Engine, or correct that."
        return None

    async def _ask(self, route: str) -> dict[str, Any] | None:
        if socket := self.socket():
            with suppress(EngineError, TimeoutError):
                return await asyncio.wait_for(MinimalEngine(socket).call("GET", route), _TIMEOUT)
        return None


def _is_podman(version: dict[str, Any]) -> bool:
    components: list[dict[str, str]] = version.get("Components") or []
    return any("Podman" in each["Name"] for each in components)


def _denied(socket: Path) -> str:
    user, advice = f"user {os.geteuid()}", "give it access"
    with suppress(KeyError, OSError):
        user = pwd.getpwuid(os.geteuid()).pw_name
    with suppress(KeyError, OSError):
        if socket.stat().st_gid:
            advice = f"add it to the group {socket.group()} and log in again"
    return (
        f"The agent runs as {user}, which has no permission to open {socket}. "
        f"Run the agent as root, or {advice}."
    )
