"""Whether a task has stayed ready for `minHealthy` on its version, or has failed before that."""

from datetime import datetime, timedelta

from covey.bus.cache.view import View
from covey.controllers.domain.indexes import grouping
from covey.controllers.domain.restarts import ended_by_itself
from covey.controllers.domain.services.versions import current_deployment
from covey.schemas import Deployment, Service, Task


def time_to_prove(service: Service, deployment: Deployment, task: Task) -> timedelta:
    """How long the task must stay ready for the deployment to succeed.

    One that takes over from a serving task gets no discount, even if no version has succeeded.
    """
    first = deployment.first and not (task.spec.paced or task.spec.surge)
    return service.spec.update.min_healthy_in(first=first)


def proven_at(task: Task, min_healthy: timedelta) -> datetime | None:
    """When the task will have been ready for `min_healthy`; None while it is not ready."""
    since = _ready_on_version_since(task)
    return since + min_healthy if since and task.serving else None


def is_confirmed(task: Task, min_healthy: timedelta) -> bool:
    """Whether its node was heard from after `min_healthy`, since stored readiness may be stale."""
    if not (min_healthy and (task.spec.paced or task.spec.surge)):
        return True
    since, confirmed = _ready_on_version_since(task), task.status.confirmed_at
    return since is not None and confirmed is not None and confirmed > since


def _had_proved(task: Task, min_healthy: timedelta, bake: timedelta) -> bool:
    since, end = _ready_on_version_since(task), task.status.unready_at
    lasted = since and end and since < end and end - since >= min_healthy + bake
    return bool(lasted) and is_confirmed(task, min_healthy)


def _is_to_blame(task: Task, since: datetime | None) -> bool:
    """False if it ended before the deployment began, or before an edit in place reached it."""
    status = task.status
    if since and status.finished_at and status.finished_at < since:
        return False
    return not task.spec.edited_at or status.version in (None, task.spec.version)


def _ready_on_version_since(task: Task) -> datetime | None:
    """Readiness from before an edit in place says nothing of the new version."""
    status = task.status
    if status.ready_at is None or not task.spec.edited_at:
        return status.ready_at
    if status.version != task.spec.version:
        return None
    return max(status.ready_at, status.version_at or status.ready_at)


EndedTasksByVersion = grouping(Task, lambda t: t.version_key if ended_by_itself(t) else None)
_RejectionsByVersion = grouping(Task, lambda t: t.version_key if t.rejection else None)


def early_failure(view: View, service: Service) -> Task | None:
    """The first task that ended before it had proved the target version, or could not take it."""
    target = service.version_key(service.rollout.version)
    ended = view.index(EndedTasksByVersion)[target]
    deployment = current_deployment(view, service)
    since, bake = deployment.status.started_at, deployment.spec.bake
    early = (
        task
        for task in ended.values()
        if _is_to_blame(task, since)
        and not _had_proved(task, time_to_prove(service, deployment, task), bake)
    )
    rejecting = view.index(_RejectionsByVersion)[target].values()
    return min((*early, *rejecting), key=lambda task: task.spec.epoch, default=None)
