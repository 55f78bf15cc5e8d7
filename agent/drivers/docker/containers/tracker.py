"""Keeps the containers' records up to date by following the Engine's events."""

import asyncio
import time
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

import structlog

from covey.agent.drivers.base import End, Observation
from covey.agent.drivers.docker.containers.records import ContainerRecord, ContainerRecords
from covey.agent.drivers.docker.containers.states import after_exit, vanished, while_running
from covey.agent.drivers.docker.engine.api import EngineError, Json, Refused, Unreachable
from covey.agent.drivers.docker.engine.client import Engine
from covey.agent.drivers.docker.fence.enforcer import exit_behind_shell, signalled
from covey.agent.drivers.docker.files import UID_LABEL, DockerFiles, owned_by
from covey.agent.drivers.docker.images.pull import Image
from covey.agent.drivers.docker.logs import last_errors
from covey.agent.drivers.shared.commands import KILLED
from covey.agent.drivers.shared.system import process_table
from covey.common.background import first_to_end

log = structlog.get_logger()

_EVENTS = ["die", "destroy", "oom", "kill", "health_status"]
_RETRY = 0.5
_INSPECTIONS_AT_ONCE = 8
_OOM_EVENT_LAG = 0.5


class Tracker:
    def __init__(
        self,
        engine: Engine,
        files: DockerFiles,
        records: ContainerRecords,
        launching: Container[str],
        at_gate: Callable[[str, int], bool] = lambda uid, pid: False,
    ) -> None:
        """`launching` holds the uids that the launcher is still working on."""
        self._at_gate = at_gate
        self._engine, self._files, self._records = engine, files, records
        self._owner, self._boot, self._launching = files.owner(), process_table().boot(), launching
        self._stale: set[str] = set()
        self._queue = asyncio.Queue[str]()
        self._inspecting: set[str] = set()
        self._out_of_memory: set[str] = set()
        self._signalled: set[str] = set()
        self._interrupted: set[str] = set()
        """Tasks that were signalled just before the Engine went away, as when it shuts down."""

    def refresh(self, uid: str) -> None:
        if uid not in self._stale:
            self._stale.add(uid)
            if uid not in self._inspecting:
                self._queue.put_nowait(uid)

    async def catch_up(self) -> None:
        await self._adopt()
        for uid in list(self._records.all):
            await self._inspect(uid)

    async def run(self) -> None:
        await first_to_end(
            self._follow(), *(self._keep_inspecting() for _ in range(_INSPECTIONS_AT_ONCE))
        )

    async def _follow(self) -> None:
        filters, away = owned_by(self._owner, type=["container"], event=_EVENTS), False
        while True:
            # The Engine answers before it subscribes, and `since` covers that gap.
            request = self._engine.stream("GET", "/events", filters=filters, since=int(time.time()))
            with suppress(EngineError):
                async with request as events:
                    await self._adopt()
                    if away:
                        log.info("the Docker Engine answers again")
                    away = False
                    for uid in self._records.all:
                        self.refresh(uid)
                    while event := await events.message():
                        self._take(event)
            if not away:
                log.warning("the Docker Engine does not answer", socket=str(self._engine.path))
            away = True
            self._engine.forget()
            self._interrupted |= self._signalled
            self._signalled.clear()
            await asyncio.sleep(_RETRY)

    def _take(self, event: Json) -> None:
        uid = event["Actor"]["Attributes"].get(UID_LABEL)
        if uid not in self._records.all or self._records.all[uid].seen.gone:
            return
        if event["Action"] == "kill":
            self._signalled.add(uid)
            return
        if event["Action"] == "oom":
            self._out_of_memory.add(uid)
        self.refresh(uid)

    async def _adopt(self) -> None:
        """Adopt the containers that have no record, and remove those of them that never started."""
        known = set(self._records.all)
        for found in await self._engine.containers(owned_by(self._owner)):
            uid = found["Labels"].get(UID_LABEL, "")
            if uid in known or uid in self._records.all or not uid or "/" in uid:
                continue
            if found["State"] == "created":
                with suppress(Refused):
                    await self._engine.discard(found["Id"])
            else:
                seen = Observation(started=time.monotonic())
                self._records.put(
                    ContainerRecord(uid=uid, id=found["Id"], boot=self._boot, seen=seen)
                )

    async def _keep_inspecting(self) -> None:
        """Inspect stale containers, none twice at once, so an old answer cannot overtake a new."""
        while True:
            uid = await self._queue.get()
            self._stale.discard(uid)
            self._inspecting.add(uid)
            try:
                await self._inspect(uid)
            except EngineError as error:
                if not isinstance(error, Unreachable):
                    log.warning("cannot inspect a container", task=uid, error=str(error))
                self._stale.add(uid)
                await asyncio.sleep(_RETRY)
            finally:
                self._inspecting.discard(uid)
                if uid in self._stale:
                    self._queue.put_nowait(uid)

    async def _inspect(self, uid: str) -> None:
        record = self._records.all.get(uid)
        if not (record and record.id) or record.seen.gone or uid in self._launching:
            return
        found = await self._engine.find(f"/containers/{record.id}/json")
        if found and record.seen.image is None:
            await self._learn_image(uid, found)
        if found and found["State"]["Running"]:
            self._interrupted.discard(uid)
            seen, state = self._records.all[uid].seen, found["State"]
            at_gate = self._at_gate(uid, state["Pid"])
            self._records.observed(uid, while_running(seen, state, at_gate=at_gate))
            return
        if found and found["State"]["Status"] != "created":
            await self._record_exit(uid, found)
        else:
            if found:  # An earlier agent's start may still be on its way.
                await self._engine.discard(record.id)
            self._records.observed(uid, vanished(self._ending(uid)))
        for known in (self._out_of_memory, self._signalled, self._interrupted):
            known.discard(uid)

    async def _learn_image(self, uid: str, container: Json) -> None:
        """Record the image of a container that this agent did not start."""
        if found := await self._engine.find(f"/images/{container['Image']}/json"):
            image, record = Image.of(container["Config"]["Image"], found), self._records.all[uid]
            seen = replace(record.seen, image=image.build)
            self._records.put(replace(record, image_signal=image.stop_signal, seen=seen))

    async def _record_exit(self, uid: str, found: Json) -> None:
        state, stderr = found["State"], ""
        with suppress(Refused):
            stderr = await last_errors(self._engine, found)
        unexplained = not (self._ending(uid).end or state["OOMKilled"])
        if unexplained and state["ExitCode"] == KILLED and found["HostConfig"]["Memory"]:
            await asyncio.sleep(_OOM_EVENT_LAG)  # The Engine can see the exit before the OOM kill.
        if (code := exit_behind_shell(self._files, uid)) is not None:
            state = state | {"ExitCode": code}
        oom = uid in self._out_of_memory
        seen = self._ending(uid)
        if seen.end is End.STOPPED and self._ended_before_its_stop(uid, state):
            seen = replace(seen, end=End.ORPHANED if self._was_cut_short(uid) else None)
        self._records.observed(uid, after_exit(seen, state, stderr, out_of_memory=oom))

    def _ended_before_its_stop(self, uid: str, state: Json) -> bool:
        """It takes both signs: a full disk can lose the mark, and the Engine's clock can be off."""
        asked = self._records.all[uid].stop_asked_at
        earlier = asked is not None and datetime.fromisoformat(state["FinishedAt"]) < asked
        return earlier and not signalled(self._files, uid)

    def _ending(self, uid: str) -> Observation:
        """Return the observation with `end` set, unless the container ended by itself."""
        record = self._records.all[uid]
        if record.seen.end:
            return record.seen
        if sent := signalled(self._files, uid):
            return replace(record.seen, end=End(sent.why))
        return replace(record.seen, end=End.ORPHANED if self._was_cut_short(uid) else None)

    def _was_cut_short(self, uid: str) -> bool:
        return self._records.all[uid].boot != self._boot or uid in self._interrupted
