"""All that comes before a task's programs start: admission, the preflight, and their launches."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import structlog

from covey.agent.drivers.base import Driver, DriverUnavailable, Launch, Unstartable
from covey.agent.drivers.registry import Drivers
from covey.agent.network.manager import NetworkManager
from covey.agent.node.disk import Disk
from covey.agent.node.ports import HeldPort, held_ports
from covey.agent.tasks import lifecycle, reports
from covey.agent.tasks.launch import NodeContext, prepare, published_ports
from covey.agent.tasks.lifecycle import Observations
from covey.agent.tasks.mounts import Mounts
from covey.agent.tasks.network import TaskAttacher
from covey.agent.tasks.records import TaskRecords
from covey.agent.tasks.slot_order import SlotOrder
from covey.agent.tasks.task_record import ProgramName, TaskConfig, TaskRecord
from covey.schemas.manifest.capabilities import drivers_needed, granted, permissions_needed
from covey.schemas.objects.secrets import SecretValues, keys_used, spoken
from covey.schemas.objects.task import Cause, TaskState
from covey.schemas.protocol import Assignment, Report

log = structlog.get_logger()

Builds = dict[str, str]

_RETRY = 0.5
NO_ENGINE = "waiting for the Docker Engine"
_BRIEF_WAIT = ""
"""A wait for a lease, a sync or the version's pins, which is too short to be worth a report."""


class PreflightRequest(NamedTuple):
    record: TaskRecord
    programs: Sequence[tuple[ProgramName, Driver, Launch]]
    pins: Builds | None


class TaskPreflight:
    """Fetches a task's images, and checks all that can be checked before it starts."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self.progress = ""
        self.failure: Unstartable | None = None
        self._changed = changed
        self._wanted: PreflightRequest | None = None
        self._running: tuple[PreflightRequest, asyncio.Task[None]] | None = None
        self._passed: tuple[Builds | None, Builds] | None = None
        """The pins that it was run with, and the images that it found."""

    @property
    def has_passed(self) -> bool:
        return self._passed is not None

    def result(self, pins: Builds | None) -> Builds | None:
        """Return the builds that the preflight found, if it has passed for these pins."""
        return self._passed[1] if self._passed and pins in self._passed else None

    def under_way(self, pins: Builds | None) -> bool:
        return self._wanted is not None and self._wanted.pins == pins

    def submit(self, request: PreflightRequest | None) -> None:
        """Set the request. `sync_tasks` then starts it, and cancels any other."""
        self._wanted, self.progress = request, ""

    def sync_tasks(self, group: asyncio.TaskGroup) -> None:
        if self._running and self._running[0] is not self._wanted:
            self._running[1].cancel()
            self._running = None
        if self._wanted and not self._running:
            self._running = self._wanted, group.create_task(self._run(self._wanted))

    async def _run(self, request: PreflightRequest) -> None:
        found: Builds = {}
        failure = None
        for name, driver, launch in request.programs:
            try:
                build = await self._check(name, driver, pinned(launch, request.pins or found))
            except Unstartable as error:
                failure = Unstartable(reports.about(request.record, name, str(error)), error.cause)
                break
            if build and launch.program.image:
                found[launch.program.image] = build
        if request is self._wanted:
            self.submit(None)
            self.failure, self._passed = failure, None if failure else (request.pins, found)
            self._changed()

    async def _check(self, name: ProgramName, driver: Driver, launch: Launch) -> str | None:
        while True:
            try:
                return await driver.preflight(launch, partial(self._note, name))
            except DriverUnavailable as error:
                self._note(name, str(error))
            except Unstartable:
                raise
            except Exception as error:  # One odd image must not end the agent.
                log.exception("cannot prepare a task", task=launch.uid)
                raise Unstartable(f"cannot prepare it: {error!r}") from error
            await asyncio.sleep(_RETRY)

    def _note(self, name: ProgramName, progress: str) -> None:
        if self._wanted:
            self.progress = reports.about(self._wanted.record, name, progress)
            self._changed()


def pinned(launch: Launch, pins: Mapping[str, str] | None) -> Launch:
    return replace(launch, pinned_image=pins.get(launch.program.image or "") if pins else None)


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskDeps:
    node: NodeContext
    allows: frozenset[str]
    drivers: Drivers
    disk: Disk
    records: TaskRecords
    mounts: Mounts
    slot_order: SlotOrder
    network: NetworkManager | None
    report: Callable[[Report], None]
    """Gets a task's whole current state whenever that changes. It never blocks."""


class Preparation:
    def __init__(self, deps: TaskDeps, record: TaskRecord, changed: Callable[[], None]) -> None:
        self.assignment: Assignment | None = None
        """The latest assignment. A record alone starts nothing: it may have been cancelled."""
        self.secrets: SecretValues = {}
        self.waiting_reason: str | None = None
        """Why the programs that are due cannot start yet."""
        config = record.config
        self.needs_docker = bool(config and "docker" in drivers_needed(config.template))
        self.preflight = TaskPreflight(changed)
        self.network = TaskAttacher(deps.network, deps.node, containers=self.needs_docker)
        self._deps = deps
        self._launches: dict[ProgramName, Launch] = {}

    @property
    def waits_briefly(self) -> bool:
        return self.waiting_reason == _BRIEF_WAIT

    @property
    def images(self) -> Builds | None:
        return self.preflight.result(self.assignment.images) if self.assignment else None

    @property
    def prepared(self) -> bool:
        """False until the pins are known, since another node may have found other builds."""
        assignment = self.assignment
        return bool(assignment and not assignment.awaits_images and self.images is not None)

    def launch(self, name: ProgramName) -> Launch | None:
        """Return the program's launch, or None while it may not start."""
        launch = self._launches.get(name)
        if launch and self.assignment and self.waiting_reason is None:
            return pinned(launch, self.images or self.assignment.images)
        return None

    def abandon(self) -> None:
        self.secrets, self._launches = {}, {}
        self.preflight.submit(None)

    def advance(
        self, record: TaskRecord, config: TaskConfig, seen: Observations, *, begun: bool
    ) -> TaskRecord:
        """Work out every program's launch before the first starts, so none starts in vain."""
        assignment, name = self.assignment, None
        try:
            if assignment and not begun:
                self._admit(config)
                if assignment.prepare or assignment.awaits_images:
                    return self._prepare(record, config, assignment)
                self.preflight.submit(None)
            self.waiting_reason = self._why_waiting(record, config, seen)
            if self.waiting_reason is not None or assignment is None:
                return record
            if not begun:
                if isinstance(attached := self.network.attach(record, config), str):
                    self.waiting_reason = attached
                    return record
                if held := self.held_ports(record, config):
                    return lifecycle.refused(record, held[0])
                record = attached
            if isinstance(setup := self.network.setup(record), str):
                self.waiting_reason = setup
                return record
            backend = record.attachment.backend if record.attachment else None
            for name, program in config.template.programs.items():
                if not (name in seen or name in self._launches or name in record.begun):
                    deps, secrets = self._deps, self.secrets
                    # A step's links stay in the task's directory, so they must suit the main one.
                    shares = name in record.init_steps and not program.image
                    owner = None if shares else name
                    mounts = deps.mounts.make(config.assignment, program, secrets, owner)
                    self._launches[name] = prepare(
                        deps.node, config, name, secrets, mounts, backend, setup
                    )
        except Unstartable as error:
            if record.ticket and None in seen:  # Its main program goes on without them.
                for each in [name] if name else config.template.sidecars.keys() - seen.keys():
                    record = lifecycle.sidecar_unstartable(record, each, str(error))
                return record
            if begun and (None in seen or not record.init_steps):
                return lifecycle.sidecar_unstartable(record, name, str(error))
            return self._failed(record, name, error)
        if not begun and record.uid not in self._deps.records.ledger:
            self.waiting_reason = _BRIEF_WAIT
        return record

    def held_ports(self, record: TaskRecord, config: TaskConfig) -> list[HeldPort]:
        node, given = self._deps.node, config.assignment.ports
        published = published_ports(node, config, self.network.backend(record))
        if config.template.network_mode == "bridge":
            given = {name: given[name] for name in published}
        return held_ports(config.template.ports, given, node.address, published)

    def _admit(self, config: TaskConfig) -> None:
        deps, namespace = self._deps, config.assignment.namespace
        if lacking := sorted(permissions_needed(config.template) - granted(deps.allows, namespace)):
            grants = ",".join(f"{each}:{namespace}" for each in lacking)
            raise Unstartable(
                f"{deps.node.name} does not allow {', '.join(lacking)} in namespace "
                f"{namespace}; start its agent with --allow {grants}",
                Cause.PERMISSION,
            )
        if self.needs_docker and deps.drivers.engine.off:
            raise Unstartable(f"Docker is turned off on {deps.node.name}", Cause.DRIVER)
        # The slot's earlier task may have stopped for a prepared one, so that one gets its try.
        if not self.preflight.has_passed and deps.disk.check():
            raise Unstartable(reports.DISK_FULL, Cause.NODE)

    def _prepare(
        self, record: TaskRecord, config: TaskConfig, assignment: Assignment
    ) -> TaskRecord:
        """Run the preflight. It writes no volume or secret: the slot's earlier task may run on."""
        deps, preflight = self._deps, self.preflight
        if preflight.failure:
            return self._failed(record, None, preflight.failure)
        self.waiting_reason = self._missing_engine() or self._missing_secrets(config)
        if self.waiting_reason:
            return record
        if self.images is None and not preflight.under_way(assignment.images):
            request = PreflightRequest(record, programs := [], assignment.images)
            backend = self.network.backend(record)
            for name, program in config.template.programs.items():
                try:
                    deps.mounts.check(config.assignment, program, self.secrets)
                    mounts = deps.mounts.planned(config.assignment, program, name)
                    launch = prepare(deps.node, config, name, self.secrets, mounts, backend)
                except Unstartable as error:
                    return self._failed(record, name, error)
                if not assignment.prepare:  # No earlier task is at risk, so let the check try.
                    unchecked = replace(launch.program, check=None, readiness=None)
                    launch = replace(launch, program=unchecked)
                # An init step may install what a later process runs, anywhere on the node.
                installed = programs and config.template.init and not program.image
                if (driver := deps.drivers.of(record, name)) and not installed:
                    programs.append((name, driver, launch))
            for port in self.held_ports(record, config) if assignment.prepare else ():
                if port.number in (assignment.ceded_ports or ()):
                    continue
                if not deps.slot_order.will_free(record, port):
                    return lifecycle.refused(record, port)
            preflight.submit(request)
        self.waiting_reason = preflight.progress or _BRIEF_WAIT
        return record

    def _failed(self, record: TaskRecord, name: ProgramName, error: Unstartable) -> TaskRecord:
        reason = reports.about(record, name, str(error))
        record = lifecycle.ended(record, TaskState.FAILED, reason, error.cause)
        return reports.blamed_on_disk(record) if self._deps.disk.check() else record

    def _why_waiting(
        self, record: TaskRecord, config: TaskConfig, seen: Observations
    ) -> str | None:
        if missing := self._missing_engine():
            return missing
        if not seen and self._deps.slot_order.must_wait(record):
            return "waiting for an earlier task of its slot to exit"
        if not seen and self._deps.slot_order.must_wait_for_volume(record):
            return "waiting for an earlier task on its shared volume to exit"
        if missing := self._missing_secrets(config):
            return missing
        for name in record.programs if config.lease else ():
            driver = self._deps.drivers.of(record, name)
            if driver and name not in seen and not driver.has_lease(record.uid_of(name)):
                return _BRIEF_WAIT
        return None

    def _missing_engine(self) -> str | None:
        drivers = self._deps.drivers
        if self.needs_docker and not drivers.docker:
            drivers.want_docker()
            return NO_ENGINE
        return None

    def _missing_secrets(self, config: TaskConfig) -> str | None:
        missing = (key for key in keys_used(config.template) if key not in self.secrets)
        return next((f"waiting for {spoken(key)}" for key in missing), None)
