"""On one node, a slot's next task waits for the processes of those that are leaving it."""

from .lifecycle import Record

Slot = tuple[str, str, int | None] | None
"""None for a task whose record is lost. It could be in any slot, so it holds up all."""


def slot_of(record: Record) -> Slot:
    if record.plan is None:
        return None
    assignment = record.plan.assignment
    return assignment.namespace, assignment.service, assignment.slot


class Succession:
    def __init__(self) -> None:
        self._leaving: dict[Slot, set[str]] = {}
        self._waiting: set[str] = set()

    def must_wait(self, record: Record) -> bool:
        """If so, a later `note` names the task when it is worth asking again."""
        held = slot_of(record) in self._leaving or None in self._leaving
        if held:
            self._waiting.add(record.uid)
        return held

    def note(self, record: Record, *, leaving: bool) -> set[str]:
        """Take a task's state, and return the uids of those that may now be free to start."""
        slot = slot_of(record)
        if leaving:
            self._leaving.setdefault(slot, set()).add(record.uid)
        elif slot in self._leaving:
            self._leaving[slot].discard(record.uid)
            if not self._leaving[slot]:
                del self._leaving[slot]
                woken, self._waiting = self._waiting, set()
                return woken
        return set()
