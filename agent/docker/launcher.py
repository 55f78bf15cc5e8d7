"""Taking a launch from its image to a started container."""

import asyncio
import time
from dataclasses import replace

from ...schemas.errors import CoveyError
from ...schemas.task import Cause
from ..driver import End, Launch
from ..runner.leases import LEASE_POLL
from .engine import CONFLICT, Engine, Refused, Unreachable
from .fence import Fence
from .files import OWNER_LABEL
from .images import Images, PullFailed
from .records import Records
from .spec import container_name, container_spec
from .states import unstartable, vanished
from .users import find_user, hand_over

_STARTS_AT_ONCE = 32
_RETRY = 0.5


class Launcher:
    def __init__(self, engine: Engine, records: Records, fence: Fence, owner: str) -> None:
        self._engine, self._records, self._fence, self._owner = engine, records, fence, owner
        self._images = Images(engine)
        self._turns = asyncio.Semaphore(_STARTS_AT_ONCE)

    async def launch(self, launch: Launch) -> None:
        """It waits for an Engine that is away. A failure is recorded as the task's end."""
        uid, records = launch.uid, self._records
        try:
            while True:
                try:
                    return await self._attempt(launch)
                except Unreachable as error:
                    if records.all[uid].id is None:
                        records.note(uid, preparing=str(error))
                await asyncio.sleep(_RETRY)
        except (CoveyError, Refused, OSError) as error:
            seen = records.all[uid].seen
            if self._fence.lapsed(uid):
                seen = replace(seen, end=seen.end or End.FENCED)
            cause = Cause.PULL if isinstance(error, PullFailed) else None
            records.see(uid, vanished(seen) if seen.end else unstartable(str(error), cause))

    async def _attempt(self, launch: Launch) -> None:
        uid, program, records = launch.uid, launch.program, self._records
        if container := records.all[uid].id:
            # The answer to the start was lost. A second would run an exited container again.
            found = await self._engine.find(f"/containers/{container}/json")
            if found and found["State"]["Status"] == "created":
                await self._engine.discard(container)
            return
        image = await self._images.get(
            program.image or "",
            program.pull,
            launch.registry_login,
            lambda progress: records.note(uid, preparing=progress),
        )
        async with self._turns:
            container = await self._create(launch)
            user = program.user or (image.get("Config") or {"User": ""}).get("User") or ""
            hand_over(launch, await find_user(self._engine, container, user))
            if not launch.leased or self._fence.valid(uid):
                await self._start(launch, container)
                return
        records.note(uid, preparing="waiting for a lease from the control plane")
        while not self._fence.valid(uid):  # noqa: ASYNC110
            await asyncio.sleep(LEASE_POLL)
        await self._start(launch, container)

    async def _create(self, launch: Launch) -> str:
        beside = self._records.all.get(launch.beside) if launch.beside else None
        if launch.beside and not (beside and beside.id):
            raise CoveyError("the container whose network it shares is not running")
        launch.directory.mkdir(parents=True, exist_ok=True)
        name = container_name(launch, self._owner)
        spec = container_spec(launch, self._owner, beside.id if beside else None)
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
        self._records.note(launch.uid, warning="; ".join(made.get("Warnings") or ()))
        return made["Id"]

    async def _start(self, launch: Launch, container: str) -> None:
        uid, records = launch.uid, self._records
        if launch.leased and not self._fence.guard(uid, container, records.all[uid].stop):
            raise CoveyError("the node cannot record the task's lease")
        seen = replace(records.all[uid].seen, started=time.monotonic())
        records.put(replace(records.all[uid], id=container, seen=seen))
        await self._engine.call("POST", f"/containers/{container}/start")
        records.note(uid, started=time.monotonic())
