"""Moves data out of an anonymous volume that lies under a container's volume or host path.

Containers that were created before Covey kept an image's `VOLUME`s can have such data. It goes to
where it belongs once they have ended, and the anonymous volume is then left for the operator.
"""

import asyncio
from collections.abc import Collection
from pathlib import Path

import structlog

from covey.agent.drivers.base import Mount
from covey.agent.drivers.docker.containers.helpers import HelperContainers, bind
from covey.agent.drivers.docker.containers.records import same_task
from covey.agent.drivers.docker.engine.api import Json
from covey.agent.drivers.docker.engine.client import Engine
from covey.agent.drivers.docker.files import UID_LABEL, owned_by
from covey.agent.drivers.docker.volumes.mounts import NestedPath, sort_volumes
from covey.agent.drivers.docker.volumes.populate import is_empty, source_of, staged

log = structlog.get_logger()

_DATA = "/covey/data"


def misplaced_in(container: Json) -> list[NestedPath]:
    mounts: list[Json] = container["Mounts"]
    binds = [
        Mount(source=Path(each["Source"]), target=each["Destination"])
        for each in mounts
        if each["Type"] == "bind" and each["RW"]
    ]
    anonymous = (each["Destination"] for each in mounts if each["Type"] == "volume")
    return sort_volumes(anonymous, binds)[0]


class VolumeMigrator:
    def __init__(self, engine: Engine, helpers: HelperContainers, owner: str) -> None:
        self._engine, self._helpers, self._owner = engine, helpers, owner
        self._lock = asyncio.Lock()
        self._needed = True

    async def discard(self, container: Json) -> None:
        """Remove a container, and lose none of the data that it should have kept."""
        sources = {nested.outer.source for nested in misplaced_in(container)}
        await self.migrate(sources)
        await self._engine.discard(container["Id"], volumes=not sources)

    async def migrate(self, sources: Collection[Path]) -> None:
        """Copy in the data that these directories should hold."""
        if not (sources and self._needed):
            return
        async with self._lock:
            listed = await self._engine.containers(owned_by(self._owner))
            tasks = [each for each in listed if UID_LABEL in each["Labels"]]
            self._needed = any(map(misplaced_in, tasks))
            for source in sources:
                await self._migrate(source, tasks)

    async def _migrate(self, source: Path, newest_first: list[Json]) -> None:
        """Copy only the last task's data, since each container began with an empty volume."""
        users = [
            each
            for each in newest_first
            if each["State"] != "created"
            and any(mount["Source"] == str(source) for mount in each["Mounts"])
        ]
        if any(each["State"] not in ("exited", "dead") for each in users):
            return
        last = [each for each in users if same_task(_uid(each), _uid(users[0]))]
        for container in reversed(last):
            for nested in misplaced_in(container):
                if nested.outer.source == source:
                    await self._copy(container, nested)

    async def _copy(self, container: Json, nested: NestedPath) -> None:
        path, engine = source_of(nested), self._engine
        if not (nested.outer.source.is_dir() and is_empty(path)):
            return
        log.info("copying data out of an anonymous volume", inside=nested.target, to=str(path))
        async with staged(path) as staging:
            # The container itself cannot be read once a file that it mounted has been removed.
            name = next(m["Name"] for m in container["Mounts"] if m["Destination"] == nested.target)
            old = {"Type": "volume", "Source": name, "Target": _DATA}
            old |= {"VolumeOptions": {"NoCopy": True}}
            image, helpers = container["ImageID"], self._helpers.container
            async with (
                helpers(image, {"HostConfig": {"Mounts": [old]}}) as reader,
                helpers(image, {"HostConfig": {"Mounts": [bind(staging, _DATA)]}}) as writer,
                engine.stream("GET", f"/containers/{reader}/archive", path=_DATA) as archive,
            ):
                await engine.upload(writer, archive.chunks(), "/covey")


def _uid(container: Json) -> str:
    return container["Labels"][UID_LABEL]
