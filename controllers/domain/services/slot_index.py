"""Every service's slots, sorted by the state they are in, so that counting them costs nothing."""

from collections.abc import Hashable, Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from sortedcontainers import SortedList

from covey.bus.cache.view import Index
from covey.schemas import Desired, Task, TaskState
from covey.schemas.objects.task import Slot


class SlotProblem(IntEnum):
    """Why a slot that is not ready is not simply on its way."""

    GAVE_UP = 1
    FAILING = 2
    UNPLACEABLE = 3
    LOST = 4


class SlotTasks(NamedTuple):
    """The tasks that matter in a slot."""

    main: Task | None
    surge: Task | None
    gave_up: Task | None
    leaving: list[Task]
    """No longer wanted, but not known to have ended."""

    @classmethod
    def of(cls, tasks: Iterable[Task]) -> "SlotTasks":
        main = surge = gave_up = None
        leaving: list[Task] = []
        for task in tasks:
            if not task.wanted:
                if not task.finished:
                    leaving.append(task)
                if task.spec.gave_up and task.spec.desired is Desired.SHUTDOWN:
                    gave_up = task
            elif task.spec.surge:
                surge = task
            else:
                main = task
        return cls(main, surge, gave_up, leaving)


class SlotState(NamedTuple):
    occupied: bool
    """It has a wanted task, or has given up on one."""
    version: int | None
    """Of the main task."""
    running: bool
    ready: bool
    lost: bool
    contested: bool
    paced: bool
    stopping: bool
    trouble: SlotProblem | None
    surge_version: int | None
    surge_ready: bool
    surge_stuck: bool
    crash_looping: bool
    rejected: bool
    """Its task could not take an edit in place, and runs on as it was."""
    spent: int | None
    """For a slot that has given up, its last task's `spec.spent`."""


def slot_state(tasks: Iterable[Task]) -> SlotState | None:
    """None for a slot with nothing but history."""
    main, surge, gave_up, leaving = SlotTasks.of(tasks)
    wanted = [task for task in (main, surge) if task]
    if not (wanted or gave_up or leaving):
        return None
    running = ready = paced = False
    for task in wanted:
        running |= task.status.state is TaskState.RUNNING and not task.status.lost
        ready |= task.serving
        paced |= task.spec.paced
    # One that was never released from staging cannot be running.
    left_behind = any(task.status.lost and task.spec.replaces is None for task in leaving)
    lost = not running and (left_behind or any(task.status.lost for task in wanted))
    return SlotState(
        occupied=bool(wanted or gave_up),
        version=main.spec.version if main else None,
        running=running,
        ready=ready,
        lost=lost,
        contested=left_behind and any(task.placement and not task.finished for task in wanted),
        paced=paced,
        stopping=not all(task.status.lost for task in leaving),
        trouble=None if ready else SlotProblem.LOST if lost else _trouble(main, gave_up),
        surge_version=surge.spec.version if surge else None,
        surge_ready=surge is not None and surge.serving,
        surge_stuck=surge is not None and not surge.serving and bool(_trouble(surge, None)),
        crash_looping=main is not None and is_crash_looping(main),
        rejected=main is not None and main.rejection is not None,
        spent=gave_up.spec.spent if gave_up and not main else None,
    )


def is_crash_looping(task: Task) -> bool:
    """Whether its slot has failed twice in a row, with no stable run since."""
    restarts = task.spec.restarts
    # A taken port or a fault of the node lengthens the streak, but spends no attempt.
    return restarts is not None and min(restarts.streak, restarts.attempts) >= 2


def _trouble(main: Task | None, gave_up: Task | None) -> SlotProblem | None:
    if main is None:
        return SlotProblem.GAVE_UP if gave_up else None
    if main.placement is None and main.status.cause and not main.finished:
        return SlotProblem.UNPLACEABLE
    failed_before = main.spec.restarts is not None and main.spec.restarts.streak > 0
    if main.finished or failed_before or main.status.ready_at:
        return SlotProblem.FAILING
    return None


def _state_inputs(task: Task) -> Hashable:
    """Everything that a slot's state depends on, when this task is alone in it."""
    spec, status = task.spec, task.status
    return (
        spec.desired,
        spec.version,
        spec.surge,
        spec.paced,
        spec.gave_up,
        spec.restarts and (spec.restarts.streak > 0, is_crash_looping(task)),
        spec.replaces is None,
        spec.spent,
        status.rejected,
        status.state in _NOT_YET_RUNNING or status.state,
        status.ready,
        status.lost,
        status.ready_at is not None,
        status.cause is not None and task.placement is None,
    )


_NOT_YET_RUNNING = frozenset({TaskState.PENDING, TaskState.ASSIGNED, TaskState.STARTING})


class ServiceSlots:
    """One service's slots. States are brought up to date when they are asked for."""

    def __init__(self) -> None:
        self.tasks: dict[Slot, dict[str, Task]] = {}
        self._states: dict[Slot, SlotState] = {}
        self._slots: dict[SlotState, SortedList[Slot]] = {}
        self.stale: set[Slot] = set()

    def occupants(self, slot: Slot) -> SlotTasks:
        return SlotTasks.of(self.tasks.get(slot, {}).values())

    def state(self, slot: Slot) -> SlotState | None:
        self._refresh()
        return self._states.get(slot)

    def by_state(self) -> Iterator[tuple[SlotState, "SortedList[Slot]"]]:
        self._refresh()
        return iter(self._slots.items())

    def _refresh(self) -> None:
        alike: dict[Hashable, SlotState | None] = {}  # A batch of slots is mostly of one sort.
        for slot in self.stale:
            tasks = self.tasks.get(slot, {}).values()
            if len(tasks) != 1:
                state = slot_state(tasks)
            elif (state := alike.get(sort := _state_inputs(*tasks))) is None:
                state = alike[sort] = slot_state(tasks)
            before = self._states.pop(slot, None)
            if before and before != state:
                self._slots[before].remove(slot)
                if not self._slots[before]:
                    del self._slots[before]
            if state:
                self._states[slot] = state
                if before != state:
                    if state not in self._slots:
                        self._slots[state] = SortedList()
                    self._slots[state].add(slot)
        self.stale.clear()


class SlotIndex(Index):
    """By the owner's uid."""

    kinds = (Task,)

    def __init__(self) -> None:
        self._services: dict[str, ServiceSlots] = {}

    def __getitem__(self, uid: str) -> ServiceSlots:
        return self._services.get(uid) or ServiceSlots()

    def update(self, old: Task | None, new: Task | None) -> None:
        task = new or old
        assert task is not None
        owner, slot = task.metadata.owner_uid, task.slot
        slots = self._services.get(owner) or self._services.setdefault(owner, ServiceSlots())
        if new:
            tasks = slots.tasks.setdefault(slot, {})
            tasks[task.metadata.uid] = new
            if not (old and len(tasks) == 1 and _state_inputs(old) == _state_inputs(new)):
                slots.stale.add(slot)
            return
        slots.stale.add(slot)
        del slots.tasks[slot][task.metadata.uid]
        if not slots.tasks[slot]:
            del slots.tasks[slot]
        if not slots.tasks:
            del self._services[owner]
