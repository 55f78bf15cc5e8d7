"""Spelling out records, without repeating the work for a task at each step of its start."""

from collections import OrderedDict

from covey.bus.store.wire import DELETED, spelled_out
from covey.schemas import Task, TaskState
from covey.schemas.objects.kinds import Kind

_MOST_TASKS = 12_000
"""In a burst, about this many tasks are placed before the first of them is reported running."""
_NOT_STARTED = tuple(
    f'{{"state":"{state}"'.encode() for state in TaskState if state.step < TaskState.RUNNING.step
)


class Speller:
    """It remembers a task's parts only until it has started, so it is empty in a steady cluster."""

    def __init__(self) -> None:
        self._starting: OrderedDict[bytes, dict[bytes, bytes]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._starting)

    def parts(self, kind: Kind, record: list[bytes]) -> dict[str, bytes]:
        if kind is not Task:
            return spelled_out(kind, record, {})
        op, key, status = record[0], record[2], record[-1]
        parts = spelled_out(kind, record, self._starting.pop(key, {}))
        if op != DELETED and (not status or status.startswith(_NOT_STARTED)):
            known = self._starting[key] = dict(zip(record[4:], parts.values(), strict=True))
            known.pop(b"", None)  # What an unwritten part means depends on the part.
            if len(self._starting) > _MOST_TASKS:
                self._starting.popitem(last=False)
        return parts
