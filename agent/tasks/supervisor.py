"""All of a node's tasks: recovered from disk, started, checked, stopped and freed."""

import asyncio
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import replace
from pathlib import Path

import structlog

from covey.agent.drivers.base import Attached, Driver, DriverUnavailable, Size
from covey.agent.drivers.registry import Drivers
from covey.agent.drivers.shared.system import process_table
from covey.agent.exec.deadlines import AttachDeadlines
from covey.agent.network.manager import NetworkManager
from covey.agent.node.disk import Disk
from covey.agent.session.workload import lease_of
from covey.agent.tasks.launch import NodeContext, interactive
from covey.agent.tasks.lifecycle import stopping
from covey.agent.tasks.mounts import Mounts
from covey.agent.tasks.prepare import TaskDeps
from covey.agent.tasks.records import TaskRecords, usable_uid
from covey.agent.tasks.recovered import failed_for_secrets, is_placeholder, with_own_template
from covey.agent.tasks.slot_order import SlotOrder
from covey.agent.tasks.task import SupervisedTask
from covey.agent.tasks.task_record import (
    ProgramName,
    ProgramState,
    StopReason,
    TaskConfig,
    TaskRecord,
)
from covey.common.background import first_to_end, wait_for_event
from covey.schemas.errors import CoveyError, quoted, suggest
from covey.schemas.manifest.capabilities import Permission
from covey.schemas.objects.node import Condition
from covey.schemas.objects.secrets import SecretValues
from covey.schemas.objects.task import Cause, TaskState
from covey.schemas.objects.template_spec import TemplateSpec
from covey.schemas.protocol import Assignment, LogPage, LogQuery, Report, RunReceipt

log = structlog.get_logger()

_FREE_RETRY = 1.0
_NOT_LOGGED = "an interactive run's output goes to its client, not to a log"


class Supervisor:
    """The `Workload` of a real node. Call `open`, and then keep `run` going."""

    def __init__(
        self,
        directory: Path,
        *,
        node: str,
        address: str,
        region: str,
        report: Callable[[Report], None],
        outbound: str | None = None,
        on_conditions: Callable[[tuple[Condition, ...]], None] = lambda _: None,
        allows: frozenset[str] = frozenset(Permission),
        best_effort: bool = False,
        docker_socket: str = "auto",
        network: NetworkManager | None = None,
    ) -> None:
        """Without a `network`, containers are on the Engine's default bridge."""
        directory = directory.resolve()
        self._records = TaskRecords(directory)
        self._ledger = self._records.ledger
        self.drivers = Drivers(
            directory,
            docker_socket,
            self._on_change,
            self._resync,
            best_effort=best_effort,
            connect=network.connect if network else None,
        )
        if network:
            network.task_changed = self._on_change
        self._boot = process_table().boot()
        self._on_conditions = on_conditions
        self._disk = Disk(directory, self._on_disk_change)
        mounts = Mounts(directory)
        self.volumes = mounts.volumes
        self._deps = TaskDeps(
            node=NodeContext(
                name=node,
                address=address,
                outbound=outbound,
                region=region,
                task_directories=self._records.task_directories,
                loopback_only=best_effort,
            ),
            drivers=self.drivers,
            allows=allows,
            disk=self._disk,
            records=self._records,
            mounts=mounts,
            slot_order=SlotOrder(),
            network=network,
            report=report,
        )
        self._tasks: dict[str, SupervisedTask] = {}
        self._leases: dict[SupervisedTask, TaskConfig] = {}
        """The config of each unfinished `fence` task."""
        self._specless: set[SupervisedTask] = set()
        """The unfinished tasks whose spec the store has lost. No secret comes for them."""
        self._stepped: set[SupervisedTask] = set()
        self._has_stepped = asyncio.Event()
        self._has_garbage = asyncio.Event()
        self._attach_deadlines = AttachDeadlines(self._console)

    async def open(self) -> None:
        """Reach the drivers and recover every task, so that `reports` is complete and true."""
        records = self._records.load()
        self.volumes.label_existing(records)
        self.volumes.finish_filling()
        self._disk.check()
        await self.drivers.open()
        for saved in records:
            self._add(self._recovered(saved), saved=saved)
        self._deps.mounts.remove_files_except(self._tasks)
        self._resync()
        for uid in self._ledger.receipts.unfinished():
            if uid not in self._tasks:  # A power cut has lost its record.
                reason = "the node lost its record of the task"
                self._ledger.finish(Report(uid=uid, state=TaskState.ORPHANED, reason=reason))

    async def run(self) -> None:
        """Until cancelled, which leaves the tasks running."""
        await first_to_end(
            self.drivers.run(),
            self._ledger.run(self._on_ledger_write),
            self._disk.run(),
            self._disk.follow_engine(self.drivers.engine.data_root),
            self._keep_monitoring(),
            self._keep_freeing(),
            self._attach_deadlines.run(),
        )

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return (self._disk.condition,) if self._disk.condition else ()

    def assign(
        self, assignment: Assignment, spec: TemplateSpec, secrets: SecretValues | None = None
    ) -> None:
        uid = assignment.uid
        if not usable_uid(uid):
            reason = "its uid cannot be a file's name"
            failure = Report(uid=uid, state=TaskState.FAILED, cause=Cause.START, reason=reason)
            self._deps.report(failure)
            return
        self.volumes.note(assignment)
        specless = assignment.ticket is not None and is_placeholder(spec)
        if uid not in self._tasks:
            record = TaskRecord(uid=uid, final=self._ledger.receipts.final(uid))
            if not (assignment.started_before or specless or uid in self._ledger):
                config = TaskConfig(assignment=assignment, template=spec.task, lease=lease_of(spec))
                record = replace(record, config=config, boot=self._boot, version=assignment.version)
            self._add(record, saved=None)
        task = self._tasks[uid]
        if specless:
            spec = with_own_template(spec, task.record)
            self._specless.add(task)
        self._ledger.receipts.issue(assignment)
        task.assign(assignment, spec, secrets)
        if assignment.ticket and assignment.ticket.attempt.recovered:
            self._deps.report(task.report)  # The store had no task to put its earlier reports in.

    def retain(self, uids: Set[str]) -> None:
        for uid, task in list(self._tasks.items()):
            if uid in uids:
                task.assigned = True
            elif task.assigned:
                task.unassign()

    def renew(self, sent_at: float) -> None:
        processes: dict[str, float] = {}
        containers: dict[str, float] = {}
        for task, config in self._leases.items():
            for name in task.renewable():
                expiries = containers if config.template.programs[name].image else processes
                expiries[task.record.uid_of(name)] = sent_at + (config.lease or 0)
        self.drivers.renew(processes, containers)
        for task in list(self._leases):
            if task.preparation.waits_briefly:
                task.step()

    def reports(self) -> Iterable[Report]:
        return [task.report for task in self._tasks.values()]

    def receipts(self) -> Iterable[RunReceipt]:
        return self._ledger.receipts.newest_first()

    @property
    def forgotten(self) -> int | None:
        return self._ledger.receipts.forgotten

    async def read_logs(self, query: LogQuery) -> LogPage:
        try:
            driver, uid = self._program(query.uid, query.sidecar)
            if query.sidecar is None and interactive(self._tasks[query.uid].record.config):
                return LogPage(cursor="end", gap=None if query.cursor else _NOT_LOGGED)
            output = self._tasks[query.uid].health.check_output(query.sidecar)
            page = await driver.read_logs(replace(query, uid=uid, sidecar=None))
            return replace(page, check_output=output) if output else page
        except CoveyError as error:
            return LogPage(error=str(error))

    async def attach(
        self, uid: str, sidecar: str | None, command: Sequence[str], terminal: Size | None
    ) -> Attached:
        if not command:
            return await self._console(uid)
        driver, program = self._program(uid, sidecar)
        seen = driver.observe(program)
        if seen is None or seen.pid is None or seen.gone:
            what = f"the sidecar {quoted(sidecar)}" if sidecar else "the task"
            raise CoveyError(f"{what} is not running")
        return await driver.attach(program, command, terminal)

    async def _console(self, uid: str) -> Attached:
        driver, program = self._program(uid, None)
        if not interactive(self._tasks[uid].record.config):
            raise CoveyError("it was not started with `covey run -i`; use `covey exec`")
        return await driver.console(program)

    def _recovered(self, record: TaskRecord) -> TaskRecord:
        """Correct a stored record by the ledger, since a power cut can lose its latest states."""
        record = replace(record, final=record.final or self._ledger.receipts.final(record.uid))
        if record.config is None:
            return stopping(record, StopReason.UNKNOWN)
        if record.boot == self._boot:
            return record
        assignment = record.config.assignment
        unstarted = (assignment.prepare or assignment.ticket) and record.uid not in self._ledger
        return replace(record, boot=self._boot, launched=record.launched or not unstarted)

    def _add(self, record: TaskRecord, *, saved: TaskRecord | None) -> None:
        self._tasks[record.uid] = SupervisedTask(self._deps, record, saved, self._on_step)

    def _program(self, uid: str, name: ProgramName) -> tuple[Driver, str]:
        node, task = self._deps.node.name, self._tasks.get(uid)
        if task is None:
            raise CoveyError(f"{node} has no record of this task")
        if name is not None and name not in task.record.programs:
            names = [name for name in task.record.programs if name]
            advice = suggest(name, names) if names else "it has none"
            raise CoveyError(f"the task has no sidecar {quoted(name)}; {advice}")
        if not (driver := self.drivers.of(task.record, name)):
            raise DriverUnavailable(f"{node} has not reached its Docker Engine")
        return driver, task.record.uid_of(name)

    def _resync(self) -> None:
        """Make sure that every program that a driver has found has a task, then step every task."""
        for found in list(self.drivers.uids()):
            uid, _, sidecar = (found, "", "") if found in self._tasks else found.partition(".")
            if uid not in self._tasks:
                record = stopping(TaskRecord(uid=uid), StopReason.UNKNOWN)
                self._add(record, saved=None)
            task = self._tasks[uid]
            if sidecar and not task.record.config:
                sidecars = task.record.sidecars | {sidecar: ProgramState()}
                task.record = replace(task.record, sidecars=sidecars)
        for task in list(self._tasks.values()):
            task.step()

    def _on_change(self, uid: str) -> None:
        if task := self._tasks.get(uid) or self._tasks.get(uid.partition(".")[0]):
            task.step()

    def _on_ledger_write(self, uid: str, failure: OSError | None) -> None:
        if task := self._tasks.get(uid):
            task.ledger_written(failure)

    def _on_disk_change(self) -> None:
        self._on_conditions(self.conditions)
        if not self._disk.condition:  # Write the records that had to wait.
            asyncio.get_running_loop().call_soon(self._resync)

    def _on_step(self, task: SupervisedTask) -> None:
        self._stepped.add(task)
        self._has_stepped.set()
        if _is_garbage(task):
            self._has_garbage.set()
        record = task.record
        if record.final:
            self._ledger.finish(record.final)
            self._specless.discard(task)
        if interactive(record.config) and task.report.state is not TaskState.STARTING:
            self._attach_deadlines.begin(task.uid)
        if record.config and record.config.lease and not record.final:
            self._leases[task] = record.config
        else:
            self._leases.pop(task, None)
        order, seen = self._deps.slot_order, task.observe()
        for woken in order.note(record, seen, leaving=task.leaving, abandoned=task.abandoned):
            self._on_change(woken)
        if task in self._specless:
            _fail_without_secrets(task)

    async def _keep_monitoring(self) -> None:
        self._stepped.update(self._tasks.values())
        async with asyncio.TaskGroup() as group:
            while True:
                while self._stepped:
                    task = self._stepped.pop()
                    task.health.sync_tasks(group)
                    task.preparation.preflight.sync_tasks(group)
                await wait_for_event(self._has_stepped, None)

    async def _keep_freeing(self) -> None:
        while True:
            garbage = [task for task in self._tasks.values() if _is_garbage(task)]
            removed = [task for task in garbage if await _remove_programs(task)]
            freed = await self._free(removed) and len(removed) == len(garbage)
            await wait_for_event(self._has_garbage, None if freed else _FREE_RETRY)

    async def _free(self, tasks: list[SupervisedTask]) -> bool:
        if not tasks:
            return True
        try:
            await self._records.free([task.uid for task in tasks])
        except OSError as error:
            log.warning("cannot free finished tasks yet", error=str(error))
            return False
        for task in tasks:
            if not task.assigned:  # A task that was assigned again keeps its report.
                del self._tasks[task.uid]
        return True


def _fail_without_secrets(task: SupervisedTask) -> None:
    if task.preparation.waiting_reason is None or task.awaits_docker:
        return
    if failed := failed_for_secrets(task.record, task.observe(), task.preparation.secrets):
        task.record = failed
        task.step()


async def _remove_programs(task: SupervisedTask) -> bool:
    try:
        # Sidecars first, since they may be in the main container's network.
        for _, driver, uid in reversed(list(task.programs())):
            await driver.remove(uid)
    except (DriverUnavailable, OSError) as error:
        log.warning("cannot free a finished task yet", task=task.uid, error=str(error))
        return False
    return True


def _is_garbage(task: SupervisedTask) -> bool:
    if task.assigned or not task.record.final or task.awaits_docker:
        return False
    return all(seen.gone for seen in task.observe().values())
