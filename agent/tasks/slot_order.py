"""On one node, a slot's next task waits for the processes of those that are leaving it.

A task also waits for those on its shared volumes that the store has given up. The scheduler no
longer sees them, and one may belong to the service that this task's has replaced.
"""

from collections.abc import Iterator
from contextlib import suppress

import psutil

from covey.agent.node.ports import HeldPort
from covey.agent.tasks.lifecycle import Observations
from covey.agent.tasks.task_record import TaskRecord

Slot = tuple[str | None, str, str, int | None] | None
"""The owner's kind, namespace and name, and the slot. A lost record's is None, and blocks all."""


def slot_of(record: TaskRecord) -> Slot:
    if record.config is None:
        return None
    assignment = record.config.assignment
    return assignment.owner_kind, assignment.namespace, assignment.service, assignment.slot


def _shared_volumes(record: TaskRecord) -> set[str]:
    holds = record.config.assignment.volumes.values() if record.config else ()
    return {hold.uid for hold in holds if hold.shared}


class SlotOrder:
    def __init__(self) -> None:
        self._leaving: dict[Slot, set[str]] = {}
        self._abandoned: dict[str, set[str]] = {}
        """The shared volumes of each leaving task that the store has given up."""
        self._waiting: set[str] = set()
        self._running: dict[Slot, dict[str, tuple[TaskRecord, Observations]]] = {}

    def will_free(self, record: TaskRecord, port: HeldPort) -> bool:
        """Whether an earlier task of the slot holds the port, by assignment or by binding it."""
        for earlier, seen in self._running.get(slot_of(record), {}).values():
            given = earlier.config.assignment.ports.values() if earlier.config else ()
            if port.number in given or port.number in _bound_ports(seen):
                return True
        return False

    def must_wait(self, record: TaskRecord) -> bool:
        """Whether the task must wait. If so, a later `note` returns it when it may be free."""
        held = slot_of(record) in self._leaving or None in self._leaving
        if held:
            self._waiting.add(record.uid)
        return held

    def must_wait_for_volume(self, record: TaskRecord) -> bool:
        """Like `must_wait`, for the abandoned tasks on its shared volumes."""
        held = any(volumes & _shared_volumes(record) for volumes in self._abandoned.values())
        if held:
            self._waiting.add(record.uid)
        return held

    def note(
        self, record: TaskRecord, seen: Observations, *, leaving: bool, abandoned: bool = False
    ) -> set[str]:
        """Take a task's state, and return the uids of those that may now be free to start."""
        slot = slot_of(record)
        if seen and not record.final:
            self._running.setdefault(slot, {})[record.uid] = record, seen
        elif self._running.get(slot, {}).pop(record.uid, None) and not self._running[slot]:
            del self._running[slot]
        freed = self._abandoned.pop(record.uid, None) is not None
        if leaving and abandoned and (volumes := _shared_volumes(record)):
            self._abandoned[record.uid], freed = volumes, False
        if leaving:
            self._leaving.setdefault(slot, set()).add(record.uid)
        elif slot in self._leaving:
            self._leaving[slot].discard(record.uid)
            if not self._leaving[slot]:
                del self._leaving[slot]
                freed = True
        if not freed:
            return set()
        woken, self._waiting = self._waiting, set()
        return woken


def _bound_ports(seen: Observations) -> Iterator[int]:
    for pid in (each.pid for each in seen.values() if each.pid and not each.gone):
        with suppress(psutil.Error):
            for process in (psutil.Process(pid), *psutil.Process(pid).children(recursive=True)):
                with suppress(psutil.Error):
                    yield from (each.laddr[1] for each in process.net_connections() if each.laddr)
