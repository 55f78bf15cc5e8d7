"""Short-lived containers that run nothing, through which the Engine reads or writes files."""

import asyncio
import secrets
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from covey.agent.drivers.docker.engine.api import EngineError, Json, Refused, Unreachable
from covey.agent.drivers.docker.engine.client import Engine
from covey.agent.drivers.docker.files import OWNER_LABEL, owned_by

_LABEL = "covey.scratch"
NO_PROGRAM = "/covey/no-such-program"


class HelperContainers:
    def __init__(self, engine: Engine, owner: str) -> None:
        self._engine, self._owner = engine, owner
        self._run = secrets.token_hex(8)
        self._leftovers_removed = False
        self._unremoved: set[str] = set()
        """Helpers that could not be removed because the Engine was unreachable."""

    @asynccontextmanager
    async def container(self, image: str, spec: Json) -> AsyncGenerator[str]:
        """Yield a helper's id. Unless `spec` says otherwise, it has no network and no program."""
        await self._remove_leftovers()
        labels = {OWNER_LABEL: self._owner, _LABEL: self._run}
        spec = {"Entrypoint": [NO_PROGRAM], **spec, "Image": image, "Labels": labels}
        spec["HostConfig"] = {"NetworkMode": "none", **spec.get("HostConfig", {})}
        creating = asyncio.create_task(self._engine.call("POST", "/containers/create", spec))
        try:
            yield (await asyncio.shield(creating))["Id"]
        finally:
            with suppress(EngineError):
                await self._discard((await creating)["Id"])

    async def _discard(self, container: str) -> None:
        due, self._unremoved = [*self._unremoved, container], set()
        for each in due:
            try:
                await self._engine.discard(each)
            except Unreachable:
                self._unremoved.add(each)

    async def _remove_leftovers(self) -> None:
        """Remove the helpers that an earlier agent left."""
        if self._leftovers_removed:
            return
        for found in await self._engine.containers(owned_by(self._owner, status=["created"])):
            if found["Labels"].get(_LABEL, self._run) != self._run:
                with suppress(Refused):
                    await self._engine.discard(found["Id"])
        self._leftovers_removed = True


def bind(source: Path, target: str, *, read_only: bool = False) -> Json:
    return {"Type": "bind", "Source": str(source), "Target": target, "ReadOnly": read_only}
