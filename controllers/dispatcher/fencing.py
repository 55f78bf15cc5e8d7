"""Keeps a fenced task from starting where the store's word is not enough."""

from collections.abc import Callable, Iterable

from ...bus.view import View
from ...schemas import Task
from ..rules.partitions import fence_time, is_fenced
from ..rules.standing import spec_of


class Fencing:
    def __init__(self, clock: Callable[[], float], old_leases_end: float) -> None:
        """`old_leases_end` is when the last leader of the store's previous era had to stop."""
        self._clock = clock
        self.old_leases_end = old_leases_end
        self.unknown_nodes_end: float | None = None
        """The same for the latest restore or failover. Nodes that it lost may never report."""
        self.all_accounted_for = False
        """Every node has reported, and none runs a task that the store does not know."""
        self.condemned: set[str] = set()
        """Tasks whose orphaning has been decided. Its commit may yet be on its way."""
        self._holding: set[str] = set()

    def holds_back(self, view: View, task: Task) -> bool:
        """A rewound store may have forgotten the task that holds the slot, so wait that out."""
        last_renewal = self.unknown_nodes_end if self.all_accounted_for else self.old_leases_end
        if last_renewal is None or not is_fenced(spec := spec_of(view, task)):
            return False
        if self._clock() >= last_renewal + fence_time(spec).total_seconds():
            return False
        self._holding.add(task.node or "")
        return True

    def nodes_held(self) -> Iterable[str]:
        """The nodes for which a task was held back since the last call."""
        held, self._holding = self._holding, set()
        return held
