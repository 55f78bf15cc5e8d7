"""When a task has proved itself, and when it has failed to."""

from datetime import datetime, timedelta

from ...bus.view import Grouping, View
from ...schemas import Service, Task, TaskState
from ...schemas.task import Cause
from .rollouts import current_deployment


def ended_by_itself(task: Task) -> bool:
    """Whether the end is the service's own doing, unlike a stop, a lost node or a stolen port."""
    status = task.status
    by_itself = status.state is TaskState.FAILED or status.state is TaskState.COMPLETED
    return by_itself and status.cause is not Cause.PORT_TAKEN


def stayed_ready(task: Task, length: timedelta) -> bool:
    """Whether a finished task's last stretch of readiness was that long."""
    start, end = task.status.ready_at, task.status.unready_at
    return start is not None and end is not None and end - start >= length


def proven_at(task: Task, min_healthy: timedelta) -> datetime | None:
    """When the task will have been ready for `min_healthy`; None while it is not ready."""
    since = _ready_on_version_since(task)
    return since + min_healthy if since and task.serving else None


def _had_proved(task: Task, min_healthy: timedelta) -> bool:
    since, end = _ready_on_version_since(task), task.status.unready_at
    return since is not None and end is not None and since < end and end - since >= min_healthy


def _ready_on_version_since(task: Task) -> datetime | None:
    """Readiness from before an edit in place says nothing of the new version."""
    status = task.status
    if status.ready_at is None or not task.spec.edited_at:
        return status.ready_at
    if status.version != task.spec.version:
        return None
    return max(status.ready_at, status.version_at or status.ready_at)


def how_it_ended(task: Task) -> str:
    return task.status.reason or str(task.status.state)


class EndedTasksByVersion(Grouping[str, Task]):
    kinds = (Task,)

    def group_of(self, task: Task) -> str | None:
        return task.version_key if ended_by_itself(task) else None


def early_failure(view: View, service: Service) -> Task | None:
    """The first task of the target version that ended before it had proved itself."""
    ended = view.index(EndedTasksByVersion)[service.version_key(service.rollout.version)]
    deployment = current_deployment(view, service)
    since, needed = (
        deployment.status.started_at,
        service.spec.update.min_healthy + deployment.spec.bake,
    )
    early = (
        task
        for task in ended.values()
        if not (since and task.status.finished_at and task.status.finished_at < since)
        and not _had_proved(task, needed)
    )
    return min(early, key=lambda task: task.spec.epoch, default=None)
