"""`update.delay`: a slot that has been updated keeps its share of `parallelism` for that long."""

from datetime import datetime, timedelta
from typing import NamedTuple

from sortedcontainers import SortedList

from covey.bus.cache.view import Index
from covey.controllers.domain.services.state import ServiceState
from covey.schemas import DeploymentState, Task


class UpdateTimes(Index):
    """By the owner's uid, when its slots were updated. A task that has since ended still counts."""

    kinds = (Task,)

    def __init__(self) -> None:
        self.times: dict[str, SortedList[datetime]] = {}

    def update(self, old: Task | None, new: Task | None) -> None:
        if old and (at := old.spec.updated_at):
            self.times[old.metadata.owner_uid].remove(at)
            if not self.times[old.metadata.owner_uid]:
                del self.times[old.metadata.owner_uid]
        if new and (at := new.spec.updated_at):
            self.times.setdefault(new.metadata.owner_uid, SortedList()).add(at)


class Delays(NamedTuple):
    """The delays of the deployment in force."""

    running: int = 0
    next_end: datetime | None = None
    """When the first of those that are running ends."""
    last_end: datetime | None = None
    """When the latest one ends, or ended."""


def delay_of(state: ServiceState) -> timedelta | None:
    """A rollback does not wait, since the version that it replaces is doing harm."""
    deployment = state.deployment
    applies = deployment.status.state is DeploymentState.RUNNING and not deployment.spec.rollback_to
    return state.service.spec.update.delay if applies else None


def delays(state: ServiceState, now: datetime) -> Delays:
    delay, began = delay_of(state), state.deployment.status.started_at
    if not (delay and began):
        return Delays()
    times = state.view.index(UpdateTimes).times.get(state.service.metadata.uid)
    if not times or times[-1] <= began:
        return Delays()
    first = times.bisect_right(max(began, now - delay))
    running = len(times) - first
    return Delays(running, times[first] + delay if running else None, times[-1] + delay)
