"""Keeps containers' leases and stop times, and shares them with the watchdog through a file."""

import asyncio
import math
from collections.abc import Callable, Mapping

import structlog

from covey.agent.drivers.docker.containers.records import ContainerRecord
from covey.agent.drivers.docker.engine.api import EngineApi
from covey.agent.drivers.docker.fence.enforcer import Deadline, Enforcer, read_deadlines
from covey.agent.drivers.docker.fence.watchdog import Watchdog
from covey.agent.drivers.docker.files import DockerFiles
from covey.agent.drivers.shared.leases import LEASE_POLL, lease_clock, write_lease_file
from covey.common.background import wait_for_event

log = structlog.get_logger()

_RESPAWN_INTERVAL = 1.0


class ContainerFence:
    def __init__(self, files: DockerFiles, engine: EngineApi, boot: str) -> None:
        self._files, self._boot = files, boot
        self._deadlines = read_deadlines(files, boot) or {}
        self._pending: dict[str, float] = {}
        """The leases of containers that have yet to start. These may lapse and be granted anew."""
        self._enforcer = Enforcer(files, engine)
        self._watchdog = Watchdog(files)
        self._wake = asyncio.Event()

    def valid(self, uid: str) -> bool:
        deadline = self._deadlines.get(uid)
        expires = deadline.expires if deadline else self._pending.get(uid, 0)
        return lease_clock() < expires < math.inf

    def lapsed(self, uid: str) -> bool:
        return uid in self._deadlines and self._deadlines[uid].expires <= lease_clock()

    def renew(self, expiries: Mapping[str, float]) -> None:
        before, now = self._deadlines, lease_clock()
        self._pending = {uid: until for uid, until in self._pending.items() if until > now}
        for uid in expiries.keys() - before.keys():
            self._pending[uid] = max(expiries[uid], self._pending.get(uid, 0))
        renewed = {
            uid: before[uid]._replace(expires=expires)
            for uid, expires in expiries.items()
            if uid in before and now < before[uid].expires < expires
        }
        if not (renewed and self._publish(before | renewed)):
            return
        # The watchdog may have acted on a lease that ran out during the write.
        in_time = {uid: renewed[uid] for uid in renewed if lease_clock() < before[uid].expires}
        self._deadlines = before | in_time
        if in_time != renewed:
            self._publish(self._deadlines)

    def guard(self, record: ContainerRecord, container: str) -> bool:
        """Bind a container to its lease for good. Return False if the watchdog cannot be told."""
        uid = record.uid
        if uid in self._deadlines:
            return True
        expires = self._pending.pop(uid, 0)
        return self._set(uid, deadline_of(record, container)._replace(expires=expires))

    def configure(self, record: ContainerRecord) -> None:
        before = self._deadlines.get(record.uid)
        signal, grace = record.signal, record.stop.grace.total_seconds()
        if before and (before.signal, before.grace) != (signal, grace):
            self._set(record.uid, before._replace(signal=signal, grace=grace))

    def stop(self, record: ContainerRecord, container: str, delay: float) -> None:
        deadline = self._deadlines.get(record.uid) or deadline_of(record, container)
        if deadline.stop_at == math.inf:
            self._set(record.uid, deadline._replace(stop_at=lease_clock() + delay))

    def forget(self, uid: str) -> None:
        self._pending.pop(uid, None)
        if self._deadlines.pop(uid, None):
            self._publish(self._deadlines)

    async def run(self, changed: Callable[[str], None]) -> None:
        respawn_at = 0.0
        try:
            while True:
                for uid in self._enforcer.enforce(self._deadlines):
                    changed(uid)
                if self._deadlines and not self._watchdog.alive and lease_clock() > respawn_at:
                    respawn_at = lease_clock() + _RESPAWN_INTERVAL
                    self._publish(self._deadlines)
                await wait_for_event(self._wake, LEASE_POLL if self._deadlines else None)
        finally:
            self._enforcer.enforce({})
            self._watchdog.release()

    def _set(self, uid: str, deadline: Deadline) -> bool:
        self._deadlines[uid] = deadline
        return self._publish(self._deadlines)

    def _publish(self, deadlines: Mapping[str, Deadline]) -> bool:
        self._wake.set()
        try:
            write_lease_file(self._files.deadlines, self._boot, deadlines)
            if deadlines:
                self._watchdog.wake()
        except OSError as error:
            log.error("cannot tell the watchdog when containers must end", error=str(error))
            return False
        return True


def deadline_of(record: ContainerRecord, container: str) -> Deadline:
    return Deadline(container, record.signal, record.stop.grace.total_seconds())
