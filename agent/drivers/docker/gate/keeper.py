"""Makes containers' gates, and opens each once its container has been joined to the network.

A gate is closed for as long as its FIFO exists. A container that is started again later finds none,
and exits, so no program ever runs without its network.
"""

import asyncio
import errno
import os
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from covey.agent.drivers.base import Connect, End, Unstartable
from covey.agent.drivers.docker.containers.records import ContainerRecord, ContainerRecords
from covey.agent.drivers.docker.fence.leases import ContainerFence
from covey.agent.drivers.docker.files import DockerFiles
from covey.agent.drivers.docker.gate.programs import install
from covey.agent.drivers.docker.gate.spec import FIFO
from covey.common.background import cancel
from covey.schemas.errors import CoveyError
from covey.schemas.manifest.models.task import Stop
from covey.schemas.objects.task import Cause

_AT_ONCE = Stop(signal="SIGKILL", grace=timedelta())
_FIRST_POLL, _LONGEST_POLL, _ARRIVAL_TIMEOUT = 0.001, 0.1, 30.0
_EXIT_LAG = 1.0


class Gates:
    def __init__(
        self, files: DockerFiles, records: ContainerRecords, fence: ContainerFence, connect: Connect
    ) -> None:
        self._files, self._records, self._fence, self._connect = files, records, fence, connect
        self._opening: dict[str, asyncio.Task[None]] = {}
        self._installed = False

    def make(self, uid: str) -> Path:
        """Return the folder to mount. It has its own links, so an upgrade changes nothing in it."""
        folder = self._files.gates / uid
        try:
            if not self._installed:
                install(self._files.agent_directory)
                self._installed = True
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o755)
            for program in self._files.gate_programs.iterdir():
                with suppress(FileExistsError):
                    os.link(program, folder / program.name)
            with suppress(FileExistsError):
                os.mkfifo(folder / FIFO)
            (folder / FIFO).chmod(0o644)
        except (OSError, CoveyError) as error:
            raise Unstartable(f"the node cannot make its gate: {error}", Cause.NODE) from error
        return folder

    def holds(self, uid: str, pid: int) -> bool:
        """Whether a running container waits at its gate. If so, it is now joined and let in."""
        if not self.is_closed(uid):
            return False
        if uid not in self._opening and not self._records.all[uid].seen.end:
            self._opening[uid] = asyncio.create_task(self._join(uid, pid))
        return True

    def is_closed(self, uid: str) -> bool:
        return (self._files.gates / uid / FIFO).exists()

    def kill(self, record: ContainerRecord, container: str, **end: object) -> None:
        """End a container whose program has not begun, and so has nothing to finish."""
        record = replace(record, stop=_AT_ONCE, seen=replace(record.seen, **end))
        self._fence.stop(record, container, 0)
        self._records.put(record)

    def abandon(self, uid: str) -> None:
        if opening := self._opening.pop(uid, None):
            opening.cancel()

    def remove(self, uid: str) -> None:
        shutil.rmtree(self._files.gates / uid, ignore_errors=True)

    async def close(self) -> None:
        await cancel(*self._opening.values())

    async def _join(self, uid: str, pid: int) -> None:
        container = self._records.all[uid].id
        assert container
        try:
            await self._connect(uid, container, pid)
            await self._open(uid, pid)
        except Exception as error:
            await asyncio.sleep(_EXIT_LAG)  # If the container has ended, that is the better reason.
            if not (record := self._records.all[uid]).seen.end:
                reason = f"cannot join it to the network: {error}"
                self.kill(record, container, end=End.UNSTARTABLE, reason=reason, cause=Cause.NODE)

    async def _open(self, uid: str, pid: int) -> None:
        fifo, pause = self._files.gates / uid / FIFO, _FIRST_POLL
        deadline = time.monotonic() + _ARRIVAL_TIMEOUT
        while not (self._records.all[uid].seen.end or self._fence.lapsed(uid)):
            try:
                os.close(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK))
            except OSError as error:
                if error.errno != errno.ENXIO:  # That one means that nothing reads it yet.
                    raise
            else:
                fifo.unlink()
                self._records.update(uid, pid=pid, preparing=None, started=time.monotonic())
                return
            if time.monotonic() > deadline:
                raise CoveyError("the container did not reach its gate")
            await asyncio.sleep(pause := min(2 * pause, _LONGEST_POLL))
