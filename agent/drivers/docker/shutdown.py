"""Stops all containers of an agent's directory from outside, for `covey dev`. It blocks."""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from covey.agent.drivers.docker.containers.helpers import HelperContainers
from covey.agent.drivers.docker.containers.records import ContainerRecords, load_containers
from covey.agent.drivers.docker.containers.tracker import Tracker
from covey.agent.drivers.docker.engine.api import EngineError
from covey.agent.drivers.docker.engine.client import Engine
from covey.agent.drivers.docker.fence.enforcer import Enforcer
from covey.agent.drivers.docker.fence.leases import deadline_of
from covey.agent.drivers.docker.files import DockerFiles, owned_by
from covey.agent.drivers.docker.volumes.migrate import VolumeMigrator
from covey.agent.drivers.shared.leases import LEASE_POLL, lease_clock
from covey.agent.drivers.shared.system import live_pid
from covey.schemas.errors import CoveyError


def remove_containers(directory: Path, forced: Callable[[], bool] = lambda: False) -> None:
    """Stop them, record their exits for the next agent, and remove them. Stop the agent first."""
    stop_containers(directory, forced, remove=True)


def stop_containers(
    directory: Path, forced: Callable[[], bool] = lambda: False, *, remove: bool = False
) -> None:
    """Stop each container with its own signal and grace, or at once when `forced` says so."""
    files = DockerFiles(directory)
    if not files.socket.exists():
        return
    engine = Engine(Path(files.socket.read_text()))
    try:
        asyncio.run(_stop(files, engine, forced))
        if remove:
            asyncio.run(_remove(files, engine))
    except EngineError as error:
        if any(record.id for record in load_containers(files).values()):
            raise CoveyError(f"the containers of {directory} are left: {error}") from error


async def _stop(files: DockerFiles, engine: Engine, forced: Callable[[], bool]) -> None:
    now = lease_clock()
    deadlines = {
        uid: deadline_of(record, record.id)._replace(stop_at=now)
        for uid, record in load_containers(files).items()
        if record.id and not record.seen.gone
    }
    enforcer = Enforcer(files, engine)
    enforcer.enforce(deadlines)
    while not enforcer.finished:
        await engine.call("GET", "/version")  # The enforcer would wait for the Engine for ever.
        enforcer.without_grace = forced()
        await asyncio.sleep(LEASE_POLL)


async def _remove(files: DockerFiles, engine: Engine) -> None:
    records = ContainerRecords(files, lambda _: None)
    await Tracker(engine, files, records, launching=()).catch_up()
    migrator = VolumeMigrator(engine, HelperContainers(engine, files.owner()), files.owner())
    await asyncio.gather(*map(migrator.discard, await engine.containers(owned_by(files.owner()))))
    files.deadlines.unlink(missing_ok=True)
    while pid := live_pid(files.watchdog):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        await asyncio.sleep(LEASE_POLL / 10)
