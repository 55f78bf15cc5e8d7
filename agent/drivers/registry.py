"""The node's drivers. Docker's is loaded only once there are containers to run or to find."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import structlog

from covey.agent.drivers.base import Connect, Driver, DriverUnavailable
from covey.agent.drivers.docker.engine.finder import EngineFinder
from covey.agent.drivers.docker.files import DockerFiles
from covey.agent.drivers.process.driver import ProcessDriver
from covey.agent.drivers.process.runner.files import RunnerFiles
from covey.agent.tasks.task_record import ProgramName, TaskRecord
from covey.common.background import first_to_end

log = structlog.get_logger()

_OPEN_TIMEOUT = 0.5
_RETRY = 2.0


def state_directories(directory: Path) -> tuple[Path, ...]:
    """Return where in an agent's directory the drivers record their processes and containers."""
    return RunnerFiles(directory).root, DockerFiles(directory).root


class Drivers:
    def __init__(
        self,
        directory: Path,
        docker_socket: str,
        changed: Callable[[str], None],
        docker_opened: Callable[[], None],
        *,
        best_effort: bool,
        connect: Connect | None = None,
    ) -> None:
        self.process = ProcessDriver(directory, best_effort)
        self.engine = EngineFinder(directory, docker_socket)
        self.docker: Driver | None = None
        """None until the driver has found its containers. Nothing is known of them before."""
        self._directory, self._changed, self._docker_opened = directory, changed, docker_opened
        self._connect = connect
        self._wanted = asyncio.Event()
        self._early_leases: dict[str, float] = {}

    async def open(self) -> None:
        await self.process.open(self._changed)
        if self.engine.used and not self.engine.off:
            self._wanted.set()
            # An Engine that hangs must not keep the node's processes waiting.
            timeout = None if await self.engine.answers() else _OPEN_TIMEOUT
            with suppress(TimeoutError):
                await asyncio.wait_for(self._open_docker(), timeout)

    async def run(self) -> None:
        await first_to_end(self.process.run(), self._run_docker())

    def want_docker(self) -> None:
        if not self.engine.off:
            self._wanted.set()

    def uids(self) -> Iterator[str]:
        yield from self.process.uids()
        yield from self.docker.uids() if self.docker else ()

    def of(self, record: TaskRecord, name: ProgramName) -> Driver | None:
        if record.config:
            return self.docker if record.config.template.programs[name].image else self.process
        in_docker = self.docker and self.docker.observe(record.uid_of(name))
        return self.docker if in_docker else self.process

    def renew(self, processes: Mapping[str, float], containers: Mapping[str, float]) -> None:
        if processes:
            self.process.renew(processes)
        if not self.docker:
            self._early_leases = dict(containers)
        elif containers:
            self.docker.renew(containers)

    async def _run_docker(self) -> None:
        await self._wanted.wait()
        while not self.docker:
            await self._open_docker()
            if not self.docker:
                await asyncio.sleep(_RETRY)
        if self._early_leases:
            self.docker.renew(self._early_leases)
        self._docker_opened()
        await self.docker.run()

    async def _open_docker(self) -> None:
        if not (socket := self.engine.socket()):
            return
        from covey.agent.drivers.docker.driver import DockerDriver

        try:
            self.engine.note_use()
            driver = DockerDriver(self._directory, socket=socket, connect=self._connect)
            await driver.open(self._changed)
        except (DriverUnavailable, OSError) as error:
            log.warning("cannot use the Docker Engine yet", error=str(error))
        else:
            self.docker = driver
