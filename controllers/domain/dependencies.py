"""What `dependsOn` waits for, and whether that has come."""

from collections.abc import Iterable, Mapping, Set
from datetime import datetime
from typing import NamedTuple

from covey.bus.cache.view import Change, Index, View, add_or_discard
from covey.controllers.domain.indexes import DeploymentsByService
from covey.schemas import Deployment, DeploymentState, Job, Run, RunState, Service
from covey.schemas.manifest.models.policies import Condition
from covey.schemas.objects.metadata import object_key

_GOALS: dict[Condition, str] = {"started": "start", "ready": "be ready", "completed": "complete"}


class Obstacle(NamedTuple):
    reason: str
    """A sentence."""
    fatal: bool = False
    """Waiting will not help."""
    promotion_of: str | None = None
    """It lasts until an operator promotes this service's canaries."""


class Dependents(Index):
    """By the key of a service or a job, the keys of the services that depend on it."""

    kinds = (Service,)

    def __init__(self) -> None:
        self._of: dict[str, set[str]] = {}

    def __getitem__(self, key: str) -> Set[str]:
        return self._of.get(key, frozenset[str]())

    def update(self, old: Service | None, new: Service | None) -> None:
        if old and new and old.spec is new.spec:
            return
        for service, step in ((old, -1), (new, +1)):
            for name in service.spec.depends_on if service else ():
                assert service
                key = object_key(service.metadata.namespace, name)
                add_or_discard(self._of, key, service.metadata.key, step)


def _offers(obj: object) -> tuple[Condition, ...] | None:
    """The conditions that it meets now. None if it does not exist."""
    if isinstance(obj, Job):
        return ("completed",) if obj.status.last_success else ()
    if isinstance(obj, Service):
        status = obj.status
        return ("started", "ready") if status.ready else ("started",) if status.running else ()
    return None


def dependents_affected(view: View, change: Change) -> list[str]:
    """The services for which a change to a service or a job may end or begin a wait."""
    obj = change.obj
    if _offers(change.old) == _offers(change.new):
        return []
    itself = [obj.metadata.key] if isinstance(obj, Service) and obj.spec.depends_on else []
    return itself + sorted(view.index(Dependents)[obj.metadata.key])


def unmet(view: View, namespace: str | None, depends_on: Mapping[str, Condition]) -> str | None:
    """A sentence on the first dependency that is not as it should be just now."""
    for name, condition in depends_on.items():
        key = object_key(namespace, name)
        offered = _offers(view.get(Service, key) or view.get(Job, key))
        if offered is None:
            return f"It waits for {name}, which does not exist."
        if condition not in offered:
            return f"It waits for {name} to {_GOALS[condition]}."
    return None


def awaited(
    view: View,
    namespace: str | None,
    names: Iterable[str],
    depends_on: Mapping[str, Condition],
    since: datetime,
    source: str | None = None,
) -> Obstacle | None:
    """How the dependencies of an apply made at `since` hold it up. A failure comes first.

    `source` is a job's `from`. Its new version is a good one only once its deployment has ended.
    """
    found: list[Obstacle] = []
    for name in names:
        key = object_key(namespace, name)
        if job := view.get(Job, key):
            obstacle = _run_outcome(view, job)
        else:
            condition = None if name == source else depends_on.get(name, "ready")
            obstacle = _deployment_outcome(view, key, condition, since)
        found += filter(None, [obstacle])
    return max(found, key=lambda each: (each.fatal, not each.promotion_of), default=None)


def failed_dependency(name: str) -> Obstacle:
    return Obstacle(f"It depends on {name}, whose deployment did not succeed.", fatal=True)


def _run_outcome(view: View, job: Job) -> Obstacle | None:
    name = job.metadata.name
    run = view.get(Run, object_key(job.metadata.namespace, job.control.run or ""))
    if run is None or run.status.state is RunState.SUCCEEDED:
        return None
    if not run.finished:
        promotion = run.status.awaiting_promotion_of
        return Obstacle(f"It waits for {name} to complete.", promotion_of=promotion)
    text = f"It depends on {name}, whose run {run.metadata.name} ended as {run.status.state}."
    return Obstacle(text, fatal=True)


def _deployment_outcome(
    view: View, key: str, condition: Condition | None, since: datetime
) -> Obstacle | None:
    name, service = key.partition("/")[2], view.get(Service, key)
    deployments = view.index(DeploymentsByService)[key].values()
    if any(each.status.state is DeploymentState.PENDING for each in deployments):
        return Obstacle(f"It waits for the deployment of {name}, whose turn has not come.")
    newest = max(deployments, key=lambda each: each.metadata.created_at or since, default=None)
    if newest and newest.metadata.owner is None and newest.status.state.given_up:
        return failed_dependency(name)  # Its rollout ended before this region's turn.
    if service is None:
        return Obstacle(f"It depends on {name}, which does not exist.", fatal=True)
    deployment = view.all(Deployment)[service.deployment_key]
    state, status = deployment.status.state, service.status
    rolled_back = deployment.spec.automatic and (deployment.metadata.created_at or since) > since
    if state.given_up or rolled_back:
        return failed_dependency(name)
    current = status.version == service.rollout.version
    started = current and status.running and status.running == status.up_to_date == status.desired
    done_here = state is not DeploymentState.RUNNING or (condition == "started" and started)
    if state.finished or (condition and done_here):
        return None
    text = f"It waits for the deployment of {name}"
    if deployment.spec.paused:
        return Obstacle(f"{text}, which is paused.")
    if deployment.status.awaiting_promotion:
        promotion = None if deployment.spec.promoted or deployment.spec.aborted else name
        return Obstacle(f"{text}, whose canaries await promotion.", promotion_of=promotion)
    lacking = condition and unmet(view, service.metadata.namespace, {name: condition})
    return Obstacle(lacking or f"{text}.", promotion_of=deployment.status.awaiting_promotion_of)
