"""All of a node's tasks: recovered from disk, started, checked, stopped and freed."""

import asyncio
from collections.abc import Iterable, Set
from dataclasses import replace
from pathlib import Path

import structlog

from ..bus.background import first_to_end, wait_for_event
from ..schemas.contents import Contents
from ..schemas.manifest import ServiceSpec
from ..schemas.protocol import Assignment, LogPage, LogQuery, Report
from ..schemas.task import Cause, TaskState
from .driver import Driver, DriverUnavailable
from .launch import Site
from .lifecycle import Halt, Plan, Record, halted
from .process_driver import ProcessDriver
from .records import Records, usable_uid
from .runner.processes import process_table
from .succession import Succession
from .supervised import SupervisedTask, Surroundings
from .workload import ReportSink, lease_of

log = structlog.get_logger()

_FREE_RETRY = 1.0


class Supervisor:
    """The `Workload` of a real node. Call `open`, and then keep `run` going."""

    def __init__(
        self, directory: Path, *, node: str, address: str, region: str, report: ReportSink
    ) -> None:
        directory = directory.resolve()
        self._records = Records(directory)
        self._driver: Driver = ProcessDriver(directory)
        self._boot = process_table().boot()
        self._around = Surroundings(
            site=Site(
                node=node,
                address=address,
                region=region,
                task_directories=self._records.task_directories,
            ),
            driver=self._driver,
            records=self._records,
            succession=Succession(),
            report=report,
            stepped=self._on_step,
        )
        self._tasks: dict[str, SupervisedTask] = {}
        self._leases: dict[SupervisedTask, float] = {}
        """Those of the unfinished `fence` tasks, in seconds."""
        self._stepped: set[SupervisedTask] = set()
        self._has_stepped = asyncio.Event()
        self._has_garbage = asyncio.Event()

    async def open(self) -> None:
        """Reach the runner and recover every task, so that `reports` is complete and true."""
        records = {record.uid: record for record in self._records.load()}
        await self._driver.open(self._on_news)
        for uid in {*records, *self._driver.uids()}:
            record = records.get(uid) or Record(uid=uid)
            if record.plan is None:
                record = halted(record, Halt.UNKNOWN)
            elif record.boot != self._boot:
                # A power cut can lose every sign that it started.
                record = replace(record, launched=True)
            saved = record == records.get(uid)
            self._tasks[uid] = SupervisedTask(self._around, record, saved=saved)
        for task in list(self._tasks.values()):
            task.step()

    async def run(self) -> None:
        """Until cancelled, which leaves the tasks running."""
        await first_to_end(self._driver.run(), self._keep_watching(), self._keep_freeing())

    def assign(
        self, assignment: Assignment, spec: ServiceSpec, contents: Contents | None = None
    ) -> None:
        uid = assignment.uid
        if not usable_uid(uid):
            reason = "its uid cannot be a file's name"
            failure = Report(uid=uid, state=TaskState.FAILED, cause=Cause.START, reason=reason)
            self._around.report(failure)
            return
        if uid not in self._tasks:
            record = Record(uid=uid)
            if not (assignment.started_before or self._records.was_freed(uid)):
                plan = Plan(assignment=assignment, template=spec.task, lease=lease_of(spec))
                record = Record(uid=uid, plan=plan, boot=self._boot, version=assignment.version)
            self._tasks[uid] = SupervisedTask(self._around, record, saved=False)
        self._tasks[uid].assign(assignment, spec.task)

    def retain(self, uids: Set[str]) -> None:
        for uid, task in list(self._tasks.items()):
            if uid in uids:
                task.assigned = True
            elif task.assigned:
                task.unassign()

    def renew(self, sent_at: float) -> None:
        if leases := {task: lease for task, lease in self._leases.items() if task.renewable}:
            self._driver.renew({task.uid: sent_at + lease for task, lease in leases.items()})
            for task in leases:
                task.renewed()

    def reports(self) -> Iterable[Report]:
        return [task.report for task in self._tasks.values()]

    async def read_logs(self, query: LogQuery) -> LogPage:
        if query.uid not in self._tasks:
            return LogPage(error=f"{self._around.site.node} has no record of this task")
        return await self._driver.read_logs(query)

    def _on_news(self, uid: str) -> None:
        if task := self._tasks.get(uid):
            task.step()

    def _on_step(self, task: SupervisedTask) -> None:
        self._stepped.add(task)
        self._has_stepped.set()
        if _is_garbage(task):
            self._has_garbage.set()
        record = task.record
        if record.plan and record.plan.lease and not record.final:
            self._leases[task] = record.plan.lease
        else:
            self._leases.pop(task, None)
        for uid in self._around.succession.note(record, leaving=task.leaving):
            self._on_news(uid)

    async def _keep_watching(self) -> None:
        self._stepped.update(self._tasks.values())
        async with asyncio.TaskGroup() as group:
            while True:
                while self._stepped:
                    self._stepped.pop().watch(group)
                await wait_for_event(self._has_stepped, None)

    async def _keep_freeing(self) -> None:
        while True:
            retry = None
            try:
                await self._free([task for task in self._tasks.values() if _is_garbage(task)])
            except (DriverUnavailable, OSError) as error:
                log.warning("cannot free finished tasks yet", error=str(error))
                retry = _FREE_RETRY
            await wait_for_event(self._has_garbage, retry)

    async def _free(self, tasks: list[SupervisedTask]) -> None:
        if not tasks:
            return
        for task in tasks:
            await self._driver.remove(task.uid)
        await asyncio.to_thread(self._records.free, [task.uid for task in tasks])
        for task in tasks:
            if not task.assigned:  # One that was assigned again meanwhile keeps its report.
                del self._tasks[task.uid]


def _is_garbage(task: SupervisedTask) -> bool:
    return not task.assigned and task.record.final is not None
