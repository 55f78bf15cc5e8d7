"""Loads rules into a container's own network namespace, with no root on the node.

A helper container joins that namespace and runs the node's `nft`. Its image holds nothing else, so
no code of a task's ever has the helper's `NET_ADMIN`.
"""

import asyncio
import io
import subprocess
import sys
import tarfile
import time

from covey.agent.drivers.docker.engine.api import NOT_FOUND, EngineApi, Refused, ignoring
from covey.agent.drivers.docker.gate import programs
from covey.agent.network.base import NetworkUnavailable
from covey.agent.network.engine.files import EngineFiles
from covey.agent.network.engine.ruleset import REMOVAL, refusing
from covey.agent.network.engine.topology import digest
from covey.agent.network.mesh.programs import find

_RETRY = 60.0
_UNKNOWN = "unknown"


class Firewalls:
    """One call at a time."""

    def __init__(self, engine: EngineApi, files: EngineFiles) -> None:
        self._engine, self._files = engine, files
        self._name = f"covey-firewall-{digest(str(files.directory.resolve()))[:10]}"
        """Of both the helper and its image."""
        self._tried: float | None = None
        self.problem: str | None = None

    async def work(self) -> bool:
        """Whether containers can be given rules here. If not, `problem` says why."""
        if self._tried is None or (self.problem and time.monotonic() > self._tried + _RETRY):
            try:
                await self._try()
                self.problem = None
            except NetworkUnavailable as error:
                self.problem = str(error)
            self._tried = time.monotonic()
        return not self.problem

    async def load(self, uid: str, container: str, rules: str) -> None:
        """Replace a running container's rules. Raises `NetworkUnavailable`."""
        if rules != self._files.load_rules(uid):
            self._files.save_rules(uid, _UNKNOWN)
            await self._run(f"container:{container}", REMOVAL + rules)
            self._files.save_rules(uid, rules)

    async def remove(self) -> None:
        await self._engine.discard(self._name)
        with ignoring(NOT_FOUND):
            await self._engine.request("DELETE", f"/images/{self._name}")

    async def _try(self) -> None:
        if sys.platform != "linux":
            raise NetworkUnavailable("the agent does not run on Linux")
        programs.check_not_desktop(await self._engine.call("GET", "/info"))
        await asyncio.to_thread(programs.install, self._files.directory.parent)
        await self._run("none", refusing(["192.0.2.0/24"], ["192.0.2.1"]))

    async def _run(self, network: str, script: str) -> None:
        engine, path = self._engine, f"/containers/{self._name}"
        try:
            await engine.discard(self._name)  # An agent that was killed may have left it.
            await self._create(network, script)
            try:
                await engine.request("POST", f"{path}/start")
                if (await engine.call("POST", f"{path}/wait"))["StatusCode"]:
                    said = await engine.request("GET", f"{path}/logs", stdout=1)
                    words = " ".join(said.decode(errors="replace").split())[:200]
                    raise NetworkUnavailable(f"nft failed in a container: {words}")
            finally:
                await engine.discard(self._name)
        except Refused as error:
            raise NetworkUnavailable(f"the Docker Engine does not run nft: {error}") from None

    async def _create(self, network: str, script: str) -> None:
        if not await self._engine.find(f"/images/{self._name}/json"):
            archive = await asyncio.to_thread(_image)
            tar = {"Content-Type": "application/x-tar"}
            query = {"fromSrc": "-", "repo": self._name}
            async with self._engine.stream("POST", "/images/create", archive, tar, **query) as got:
                await got.read_all()
        spec = {
            "Image": self._name,
            "Entrypoint": [*programs.command("/bin", "nft"), script],
            "Tty": True,
            "HostConfig": {
                "NetworkMode": network,
                "CapDrop": ["ALL"],
                "CapAdd": ["NET_ADMIN"],
                "LogConfig": {"Type": "json-file"},
            },
        }
        await self._engine.call("POST", "/containers/create", spec, name=self._name)


def _image() -> bytes:
    archive = io.BytesIO()
    try:
        with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
            for name, path in programs.with_libraries({"nft": find("nft")}).items():
                tar.add(path, f"bin/{name}")
    except (OSError, subprocess.SubprocessError) as error:
        raise NetworkUnavailable(f"nft cannot be copied: {error}") from None
    return archive.getvalue()
