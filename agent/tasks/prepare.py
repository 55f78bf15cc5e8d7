"""All that comes before a task's programs start: admission, the preflight, and their launches."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from covey.agent.drivers.base import Launch, Unstartable
from covey.agent.drivers.registry import Drivers
from covey.agent.node.disk import Disk
from covey.agent.node.ports import HeldPort, held_ports
from covey.agent.tasks import lifecycle, reports
from covey.agent.tasks.launch import NodeContext, prepare, published_ports
from covey.agent.tasks.ledger import Ledger
from covey.agent.tasks.lifecycle import Part, Record, Seen, TaskConfig, program_uid
from covey.agent.tasks.mounts import Mounts
from covey.agent.tasks.preflight import Images, Job, Preflight, pinned
from covey.agent.tasks.slot_order import SlotOrder
from covey.schemas.manifest.capabilities import drivers_needed, granted, permissions_needed
from covey.schemas.objects.secrets import Contents, keys_used, spoken
from covey.schemas.objects.task import Cause, TaskState
from covey.schemas.protocol import Assignment

NO_ENGINE = "waiting for the Docker Engine"
_SOON_OVER = ""
"""A wait for a lease, a sync or the version's pins is too short to be worth a report."""


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskDeps:
    site: NodeContext
    allows: frozenset[str]
    drivers: Drivers
    disk: Disk
    ledger: Ledger
    provisions: Mounts
    succession: SlotOrder


class Preparation:
    def __init__(self, around: TaskDeps, record: Record, changed: Callable[[], None]) -> None:
        self.order: Assignment | None = None
        """The latest. A record alone starts nothing: the task may have been called off since."""
        self.contents: Contents = {}
        self.obstacle: str | None = None
        """What the programs that are due wait for."""
        self.needs_docker = bool(record.plan and "docker" in drivers_needed(record.plan.template))
        self.preflight = Preflight(changed)
        self._around = around
        self._launches: dict[Part, Launch] = {}

    @property
    def waits_briefly(self) -> bool:
        return self.obstacle == _SOON_OVER

    @property
    def images(self) -> Images | None:
        return self.preflight.result(self.order.images) if self.order else None

    @property
    def prepared(self) -> bool:
        """Not before the pins are known, since another node may have found other builds."""
        order = self.order
        return bool(order and not order.awaits_images and self.images is not None)

    def launch(self, part: Part) -> Launch | None:
        """None while that program may not start."""
        launch = self._launches.get(part)
        if launch and self.order and self.obstacle is None:
            return pinned(launch, self.images or self.order.images)
        return None

    def abandon(self) -> None:
        self.contents, self._launches = {}, {}
        self.preflight.want(None)

    def advance(self, record: Record, plan: TaskConfig, seen: Seen, *, begun: bool) -> Record:
        """Work out every program's launch before the first starts, so none starts in vain."""
        order, part = self.order, None
        try:
            if order and not begun:
                self._admit(plan)
                if order.prepare or order.awaits_images:
                    return self._prepare(record, plan, order)
                self.preflight.want(None)
            self.obstacle = self._find_obstacle(record, plan, seen)
            if self.obstacle is not None or order is None:
                return record
            if not begun and (held := self.held_ports(plan)):
                return lifecycle.refused(record, held[0])
            for part, program in plan.template.programs.items():
                if part not in seen and part not in self._launches:
                    around, contents = self._around, self.contents
                    mounts = around.provisions.mounts(plan.assignment, program, contents, part)
                    self._launches[part] = prepare(around.site, plan, part, contents, mounts)
        except Unstartable as error:
            if begun:
                return lifecycle.gave_up(record, part, str(error))
            return self._failed(record, part, error)
        if not begun and record.uid not in self._around.ledger:
            self.obstacle = _SOON_OVER
        return record

    def held_ports(self, plan: TaskConfig) -> list[HeldPort]:
        site, given = self._around.site, plan.assignment.ports
        return held_ports(plan.template.ports, given, site.address, published_ports(site, plan))

    def _admit(self, plan: TaskConfig) -> None:
        around, namespace = self._around, plan.assignment.namespace
        if lacking := sorted(permissions_needed(plan.template) - granted(around.allows, namespace)):
            grants = ",".join(f"{each}:{namespace}" for each in lacking)
            raise Unstartable(
                f"{around.site.node} does not allow {', '.join(lacking)} in namespace "
                f"{namespace}; start its agent with --allow {grants}",
                Cause.PERMISSION,
            )
        if self.needs_docker and around.drivers.engine.off:
            raise Unstartable(f"Docker is turned off on {around.site.node}", Cause.DRIVER)
        # The slot's earlier task may have stopped for one that was prepared, so that gets its try.
        if not self.preflight.has_passed and around.disk.look():
            raise Unstartable(reports.DISK_FULL, Cause.NODE)

    def _prepare(self, record: Record, plan: TaskConfig, order: Assignment) -> Record:
        """It changes no volume and writes no secret, since the slot's earlier task may run on."""
        around, preflight = self._around, self.preflight
        if preflight.failure:
            return self._failed(record, None, preflight.failure)
        self.obstacle = self._missing_engine() or self._missing_contents(plan)
        if self.obstacle:
            return record
        if self.images is None and not preflight.under_way(order.images):
            job = Job(programs := [], order.images)
            for part, program in plan.template.programs.items():
                try:
                    mounts = around.provisions.planned_mounts(plan.assignment, program, part)
                    launch = prepare(around.site, plan, part, self.contents, mounts)
                except Unstartable as error:
                    return self._failed(record, part, error)
                if not order.prepare:  # With no task to protect, a check gets its chance.
                    launch = replace(launch, program=replace(launch.program, check=None))
                if driver := around.drivers.of(record, part):
                    programs.append((part, driver, launch))
            for port in self.held_ports(plan) if order.prepare else ():
                if port.number in (order.ceded_ports or ()):
                    continue
                if not around.succession.will_free(record, port):
                    return lifecycle.refused(record, port)
            preflight.want(job)
        self.obstacle = preflight.progress or _SOON_OVER
        return record

    def _failed(self, record: Record, part: Part, error: Unstartable) -> Record:
        reason = reports.about(part, str(error))
        record = lifecycle.ended(record, TaskState.FAILED, reason, error.cause)
        return reports.blamed_on_disk(record) if self._around.disk.look() else record

    def _find_obstacle(self, record: Record, plan: TaskConfig, seen: Seen) -> str | None:
        if missing := self._missing_engine():
            return missing
        if not seen and self._around.succession.must_wait(record):
            return "waiting for an earlier task of its slot to exit"
        if missing := self._missing_contents(plan):
            return missing
        for part in record.parts if plan.lease else ():
            driver = self._around.drivers.of(record, part)
            if driver and part not in seen and not driver.has_lease(program_uid(record.uid, part)):
                return _SOON_OVER
        return None

    def _missing_engine(self) -> str | None:
        drivers = self._around.drivers
        if self.needs_docker and not drivers.docker:
            drivers.want_docker()
            return NO_ENGINE
        return None

    def _missing_contents(self, plan: TaskConfig) -> str | None:
        missing = (key for key in keys_used(plan.template) if key not in self.contents)
        return next((f"waiting for {spoken(key)}" for key in missing), None)
