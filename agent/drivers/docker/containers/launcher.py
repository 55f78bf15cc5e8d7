"""Takes a launch from its image to a started container."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from typing import TypeVar

from covey.agent.drivers.base import Connect, End, Launch, Unstartable
from covey.agent.drivers.docker.containers.console import Consoles
from covey.agent.drivers.docker.containers.helpers import HelperContainers
from covey.agent.drivers.docker.containers.ports import PortResolver
from covey.agent.drivers.docker.containers.preflight import ContainerPreflight
from covey.agent.drivers.docker.containers.records import ContainerRecords
from covey.agent.drivers.docker.containers.spec import container_name, container_spec
from covey.agent.drivers.docker.containers.states import cause_of, unstartable, vanished
from covey.agent.drivers.docker.containers.trial import start_refusal
from covey.agent.drivers.docker.engine.api import CONFLICT, Refused, Unreachable
from covey.agent.drivers.docker.engine.client import Engine, EngineSetup
from covey.agent.drivers.docker.fence.leases import ContainerFence
from covey.agent.drivers.docker.files import OWNER_LABEL, DockerFiles
from covey.agent.drivers.docker.gate.keeper import Gates
from covey.agent.drivers.docker.gate.spec import gated, withheld_variables
from covey.agent.drivers.docker.images.files import ImageFiles
from covey.agent.drivers.docker.images.pull import Image, Images, OnProgress
from covey.agent.drivers.docker.volumes import mounts
from covey.agent.drivers.docker.volumes.migrate import VolumeMigrator
from covey.agent.drivers.docker.volumes.ownership import Ownership
from covey.agent.drivers.docker.volumes.pause import WriterPauser
from covey.agent.drivers.docker.volumes.populate import VolumePopulator
from covey.agent.drivers.docker.volumes.shared import SharedVolumes
from covey.agent.drivers.shared.leases import LEASE_POLL
from covey.agent.network.base import NetworkUnavailable
from covey.schemas.errors import CoveyError
from covey.schemas.objects.task import Cause

T = TypeVar("T")

_STARTS_AT_ONCE = 32
_RETRY = 0.5
_FAILURES = (CoveyError, Refused, OSError)


class Launcher:
    def __init__(
        self,
        engine: Engine,
        files: DockerFiles,
        records: ContainerRecords,
        fence: ContainerFence,
        connect: Connect,
        consoles: Consoles,
    ) -> None:
        self._engine, self._files, self._records, self._fence = engine, files, records, fence
        self._owner, self._connect, self._consoles = files.owner(), connect, consoles
        self.gates = Gates(files, records, fence, connect)
        helpers = HelperContainers(engine, self._owner)
        self.migrator = VolumeMigrator(engine, helpers, self._owner)
        self.images = Images(engine, files)
        self.checks = ContainerPreflight(engine, helpers)
        self._ports = PortResolver(engine, helpers)
        self._volumes = mounts.DeclaredVolumes(engine, helpers)
        self._populator = VolumePopulator(engine, helpers)
        self._ownership = Ownership(engine, helpers, files.handed)
        self._pauser = WriterPauser(engine, files)
        self._shared = SharedVolumes(self._populator, self._pauser)
        self._start_slots = asyncio.Semaphore(_STARTS_AT_ONCE)

    async def preflight(self, launch: Launch, progress: OnProgress) -> str:
        async def attempt() -> str:
            image = await self.images.get(launch, progress)
            await self.checks.check(launch, image)
            await self._ports.resolve(image.id, launch.ports)
            return image.build

        try:
            return await _retry_while_unreachable(attempt, progress)
        except _FAILURES as error:
            raise Unstartable(str(error), cause_of(error) or Cause.START) from error

    async def launch(self, launch: Launch, earlier: Collection[asyncio.Task[None]]) -> None:
        """Start a container, or record why not. `earlier` are the task's other launches."""
        uid, records = launch.uid, self._records

        def progress(text: str) -> None:
            if records.all[uid].id is None:
                records.update(uid, preparing=text)

        if earlier and not all(mount.first for mount in launch.mounts):
            await asyncio.wait(earlier)  # One may yet populate a volume that this one shares.
        try:
            await _retry_while_unreachable(lambda: self._attempt(launch, progress), progress)
        except _FAILURES as error:
            seen = records.all[uid].seen
            if self._fence.lapsed(uid):
                seen = replace(seen, end=seen.end or End.FENCED)
            failed = unstartable(str(error), cause_of(error))
            records.observed(uid, vanished(seen) if seen.end else failed)

    async def _attempt(self, launch: Launch, progress: OnProgress) -> None:
        uid = launch.uid
        if container := self._records.all[uid].id:
            # The answer to the start was lost. A second would run an exited container again.
            found = await self._engine.find(f"/containers/{container}/json")
            if found and found["State"]["Status"] == "created":
                await self._engine.discard(container)
            return
        image = await self.images.get(launch, progress)
        setup = await self._engine.setup()
        nested, _ = await self._volumes.sort(launch, image)
        exposed = [] if setup.rootless else [each.outer for each in nested]
        given = mounts.mounts_of(launch)
        exposed += [mount for mount in given if mount.sub_path]
        shares = any(mount.shared for mount in given)
        if shares or not all(mount.own and mount.first for mount in exposed):
            await self._await_lease(launch, progress)  # Wait first, so nothing stays paused.
        async with (
            self._shared.ready(image.id, given, setup),
            self._pauser.paused(exposed, self._records.siblings(uid)),
        ):
            async with self._start_slots:
                container = await self._prepare(launch, image, setup)
                if not launch.leased or self._fence.valid(uid):
                    await self._start(launch, container, image)
                    return
            await self._await_lease(launch, progress)
            await self._start(launch, container, image)

    async def _await_lease(self, launch: Launch, progress: OnProgress) -> None:
        while launch.leased and not self._fence.valid(launch.uid):
            progress("waiting for a lease from the control plane")
            await asyncio.sleep(LEASE_POLL)

    async def _prepare(self, launch: Launch, image: Image, setup: EngineSetup) -> str:
        """Create the container, and prepare everything that it mounts."""
        launch.directory.mkdir(parents=True, exist_ok=True)
        directory, *given = mounts.mounts_of(launch)
        await self.migrator.migrate({each.source for each in given if each.source.is_dir()})
        populated = [
            each.source for each in given if await self._populator.populate(image.id, each)
        ]
        given = [await self._populator.narrow(image.id, each) for each in given]
        nested, loose = await self._volumes.sort(replace(launch, mounts=tuple(given)), image)
        kept = [await self._populator.keep(image.id, each) for each in nested]
        tmpfs = (mounts.inside(each.path) for each in launch.program.tmpfs or ())
        mounts.make_mount_points([directory, *given, *kept], tmpfs, setup.root)
        ports = await self._ports.resolve(image.id, launch.ports)
        complete = replace(launch, mounts=(*given, *kept), ports=ports)
        container, warnings = await self._create(complete, image, setup)
        if launch.engine_network:
            try:
                await self._connect(launch.uid, container, None)
            except NetworkUnavailable as error:
                raise Unstartable(f"cannot join it to the network: {error}", Cause.NODE) from error
        files = ImageFiles(self._engine, container)
        user = await files.find_user(launch.program.user or image.user)
        await self._ownership.hand_over(complete, image.id, user, setup, populated)
        warning = "; ".join(filter(None, [*warnings, mounts.describe_loose(loose)]))
        self._records.update(launch.uid, image=image.build, warning=warning)
        return container

    async def _create(
        self, launch: Launch, image: Image, setup: EngineSetup
    ) -> tuple[str, list[str]]:
        beside = self._records.all.get(launch.beside) if launch.beside else None
        if launch.beside and not (beside and beside.id):
            raise CoveyError("the container whose network it shares is not running")
        name = container_name(launch, self._owner)
        spec = container_spec(launch, image, setup, self._owner, beside.id if beside else None)
        if _is_gated(launch):
            spec = gated(spec, launch, image, self.gates.make(launch.uid))
        try:
            made = await self._engine.call("POST", "/containers/create", spec, name=name)
        except Refused as refusal:
            if refusal.status != CONFLICT:
                raise
            made = await self._engine.find(f"/containers/{name}/json")
            if made is None:
                raise Unreachable("the Docker Engine is still creating the container") from None
            ours = made["Config"]["Labels"].get(OWNER_LABEL) == self._owner
            if not ours or made["State"]["Status"] != "created":
                raise
        created = await self._engine.call("GET", f"/containers/{made['Id']}/json")
        if created["Image"] != image.id:
            await self._engine.discard(made["Id"])
            raise Unreachable("the image's tag has just moved")
        return made["Id"], list(made.get("Warnings") or ())

    async def _start(self, launch: Launch, container: str, image: Image) -> None:
        uid, records = launch.uid, self._records
        console = None
        if launch.interactive:
            console = await self._consoles.open(uid, container, launch.terminal)
        withheld = withheld_variables(launch, image) if _is_gated(launch) else ()
        record = replace(records.all[uid], image_signal=image.stop_signal, withheld=withheld)
        if launch.leased and not self._fence.guard(record, container):
            raise Unstartable("the node cannot record the task's lease", Cause.NODE)
        seen = replace(record.seen, started=time.monotonic())
        records.put(replace(record, id=container, seen=seen))
        try:
            await self._engine.request("POST", f"/containers/{container}/start")
        except Refused as refusal:
            raise Refused(refusal.status, start_refusal(str(refusal))) from refusal
        records.update(uid, started=time.monotonic())
        if console and launch.terminal:  # An older Engine ignores the size in the spec.
            await console.resize(launch.terminal)


def _is_gated(launch: Launch) -> bool:
    return launch.joins and (not launch.engine_network or bool(launch.setup and launch.setup.gated))


async def _retry_while_unreachable(attempt: Callable[[], Awaitable[T]], progress: OnProgress) -> T:
    while True:
        try:
            return await attempt()
        except Unreachable as error:
            progress(str(error))
        await asyncio.sleep(_RETRY)
