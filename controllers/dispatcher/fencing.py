"""Holds a fenced task back while a copy that the store does not know of may have its lease."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime

from covey.bus.cache.view import View
from covey.controllers.domain.indexes import TasksByVersion, VersionsByOwner, grouping
from covey.controllers.domain.template_specs import fence_time, is_fenced, template_spec
from covey.schemas import Node, ServiceVersion, Task
from covey.schemas.objects.node import Tenure

FencedVersions = grouping(
    ServiceVersion, lambda each: each.metadata.owner_key if is_fenced(each.spec) else None
)


def fence_times(view: View, since: datetime | None = None) -> dict[str, float]:
    """By owner key, the longest `fence_time` of the versions in use now or at any time since."""
    times: dict[str, float] = {}
    for owner, versions in view.index(FencedVersions).groups.items():
        used = (each for each in versions.values() if _in_use(view, owner, each, since))
        if longest := max((fence_time(each.spec) for each in used), default=None):
            times[owner] = longest.total_seconds()
    return times


def _in_use(view: View, owner: str, version: ServiceVersion, since: datetime | None) -> bool:
    def before(at: datetime | None) -> bool:
        return since is None or (at is not None and at < since)

    superseded = any(
        each.metadata.owner_uid == version.metadata.owner_uid
        and (each.metadata.generation or 0) > (version.metadata.generation or 0)
        and before(each.metadata.created_at)
        for each in view.index(VersionsByOwner)[owner].values()
    )
    tasks = view.index(TasksByVersion)[version.metadata.key].values()
    return not (superseded and all(t.finished and before(t.status.finished_at) for t in tasks))


class Fencing:
    def __init__(self, clock: Callable[[], float], old_leases_end: float) -> None:
        """`old_leases_end` is when the last leader of the store's previous era had to stop."""
        self._clock = clock
        self.old_leases_end = old_leases_end
        self.unknown_nodes_end: float | None = None
        """Like `old_leases_end`, for the latest restore or failover, which may have lost nodes."""
        self.all_accounted_for = False
        """Every node has reported, and none runs a task that the store does not know."""
        self.orphaning: set[str] = set()
        """Tasks whose orphaning has been decided. The commit may still be in flight."""
        self.times: dict[str, float] = {}
        """What every node is to remember, as `Update.fence_times`. It is replaced, never edited."""
        self._earlier_times: dict[str, float] = {}
        """Like `times`, for leases of the previous era, until they have run out."""
        self._holding: set[str] = set()

    def remember(self, times: Mapping[str, float]) -> None:
        """Take in what the store, a node or an earlier term knows of the leases granted."""
        for owner, seconds in times.items():
            self._earlier_times[owner] = max(seconds, self._earlier_times.get(owner, 0))

    def notice(self, version: ServiceVersion) -> bool:
        """Add a new version to `times` ahead of its first lease, and say whether that changed."""
        owner, seconds = version.metadata.owner_key, fence_time(version.spec).total_seconds()
        longer = is_fenced(version.spec) and seconds > self.times.get(owner, 0)
        if longer:
            self.times = self.times | {owner: seconds}
        return longer

    def refresh(self, view: View) -> bool:
        """Bring `times` up to date, and say whether it changed."""
        passed = self._clock() - self.old_leases_end
        self._earlier_times = {
            key: time for key, time in self._earlier_times.items() if time > passed
        }
        before, times = self.times, fence_times(view)
        self.times = times | {k: max(t, times.get(k, 0)) for k, t in self._earlier_times.items()}
        return self.times != before

    def must_wait(self, view: View, task: Task, tenure: Tenure | None) -> bool:
        """Whether a copy that the store does not know of may be holding the task's slot."""
        if not is_fenced(spec := template_spec(view, task)):
            return False
        node = view.get(Node, task.node or "")
        if node and node.status.tenure not in (None, tenure):
            return True  # Its agent is new, and what the earlier one may hold is not recorded yet.
        if node and task.metadata.uid in node.status.earlier_leases:
            return True
        # A rewound store may have forgotten the task that holds the slot, so wait that out.
        last_renewal = self.unknown_nodes_end if self.all_accounted_for else self.old_leases_end
        longest = max(fence_time(spec).total_seconds(), self._earlier_times.get(task.owner_key, 0))
        if last_renewal is None or self._clock() >= last_renewal + longest:
            return False
        self._holding.add(task.node or "")
        return True

    def nodes_held(self) -> Iterable[str]:
        """The nodes for which a task was held back since the last call."""
        held, self._holding = self._holding, set()
        return sorted(held)
