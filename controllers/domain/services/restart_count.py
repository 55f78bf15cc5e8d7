"""A service's running total of restarts. It is stored, so it outlives tasks and controllers."""

from datetime import datetime

from sortedcontainers import SortedList

from covey.bus.cache.view import Index, View
from covey.controllers.domain.restarts import ended_by_itself, how_it_ended
from covey.schemas import Service, Task
from covey.schemas.objects.service import RestartsCounted


def _restarted_at(task: Task) -> datetime | None:
    """When a task that ended by itself was replaced for that reason. Giving up is no restart."""
    spec = task.spec
    if spec.retired_at is None or spec.retries is not None or not ended_by_itself(task):
        return None
    return spec.retired_at if spec.retired_because == how_it_ended(task) else None


class RestartTraces(Index):
    """The restarts that the stored tasks show, by their owner's uid."""

    kinds = (Task,)

    def __init__(self) -> None:
        self.times: dict[str, SortedList[datetime]] = {}
        self.attempts: dict[str, int] = {}

    def update(self, old: Task | None, new: Task | None) -> None:
        if old:
            self._account(old, -1)
        if new:
            self._account(new, +1)

    def _account(self, task: Task, step: int) -> None:
        # A staged task has a copy of its predecessor's record, until it takes that one's place.
        if task.spec.restarts and task.wanted and not (task.staged and task.spec.surge):
            owner = task.metadata.owner_uid
            if total := self.attempts.pop(owner, 0) + step * task.spec.restarts.attempts:
                self.attempts[owner] = total
        elif at := _restarted_at(task):
            owner = task.metadata.owner_uid
            times = self.times.setdefault(owner, SortedList())
            if step > 0:
                times.add(at)
            else:
                times.remove(at)
            if not times:
                del self.times[owner]


def count_restarts(view: View, service: Service) -> tuple[int, RestartsCounted | None]:
    """The total, and the mark from which the next count goes on.

    A restart leaves two traces: the task that ended, and one more attempt on its successor.
    Before the next count, collection can erase the first, and a new version or a removed slot the
    second. Neither ever shows too many, so the larger is taken.
    """
    traces, uid = view.index(RestartTraces), service.metadata.uid
    before = service.status.restarts_counted or RestartsCounted()
    attempts, until, ended = traces.attempts.get(uid, 0), before.until, 0
    if times := traces.times.get(uid):
        ended = len(times) - (times.bisect_right(until) if until else 0)
        until = times[-1] if ended else until
    total = service.status.restarts + max(ended, attempts - before.attempts)
    return total, RestartsCounted(until=until, attempts=attempts) if total else None
