"""The deployment watcher: decides when a rollout has succeeded or failed, and rolls it back."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any

from ..bus.view import Change, Grouping, View
from ..schemas import Deployment, DeploymentState, Node, Service, ServiceVersion, Task
from ..schemas.units import format_duration
from .rules import rollouts
from .rules.census import SlotState, Trouble
from .rules.explain import describe_trouble, explain_slot, sentence
from .rules.readiness import early_failure, how_it_ended, proven_at
from .rules.service_keys import services_affected
from .rules.standing import Standing
from .runtime.controller import Controller
from .runtime.decision import Decision, Moment


class UnfinishedDeployments(Grouping[str, Deployment]):
    """By service key."""

    kinds = (Deployment,)

    def group_of(self, deployment: Deployment) -> str | None:
        return None if deployment.status.state.finished else deployment.service_key


class DeploymentWatcher(Controller[str]):
    name = "deployment-watcher"
    watches = (Service, ServiceVersion, Deployment, Task, Node)

    def keys(self, view: View) -> Iterable[str]:
        return view.index(UnfinishedDeployments).groups

    def affected(self, view: View, change: Change) -> Iterable[str]:
        unfinished = view.index(UnfinishedDeployments)
        return [key for key in services_affected(view, change) if unfinished[key]]

    def reconcile(self, view: View, key: str, moment: Moment) -> Decision:
        decision = Decision()
        service = view.get(Service, key)
        for deployment in view.index(UnfinishedDeployments)[key].values():
            if service is None or service.metadata.uid != deployment.metadata.owner_uid:
                reason = "The service was deleted."
                _finish(deployment, DeploymentState.CANCELLED, reason, decision, moment.now)
            elif service.deployment_key != deployment.metadata.key:
                reason = f"It was superseded by version {service.rollout.version}."
                _finish(deployment, DeploymentState.CANCELLED, reason, decision, moment.now)
            else:
                decision.guard(service, "metadata")
                _watch(Standing(view, service), decision, moment)
        return decision


def _watch(standing: Standing, decision: Decision, moment: Moment) -> None:
    deployment, policy = standing.deployment, standing.service.spec.update
    if task := early_failure(standing.view, standing.service):
        reason = sentence(
            f"Task {task.metadata.name} on {task.node} ended before it had been ready for "
            f"{format_duration(policy.min_healthy)}: {how_it_ended(task)}"
        )
        details = {"failed_task": task.metadata.name, "stderr": task.status.stderr}
        _fail(standing, reason, decision, moment, **details)
        return
    if standing.count(lambda slot: slot.trouble is Trouble.GAVE_UP) and _gave_up(standing):
        _fail(standing, describe_trouble(standing), decision, moment)
        return
    done_at = _done_at(standing, moment.now)
    if done_at and decision.due(done_at, moment.now):
        _finish(deployment, DeploymentState.SUCCESSFUL, "", decision, moment.now)
        return
    progress = standing.count(lambda slot: slot.ready and slot.version == standing.target)
    if progress > deployment.status.progress:
        status = replace(deployment.status, progress=progress, progress_at=moment.now)
        decision.update(deployment, status=status)
    elif decision.due(deployment.status.progress_at + policy.deadline, moment.now):
        reason = f"It made no progress for {format_duration(policy.deadline)}. {_blocker(standing)}"
        _fail(standing, reason.strip(), decision, moment)


def _gave_up(standing: Standing) -> bool:
    """Whether a slot gave up on the target version. An older one is about to be retried."""
    slots = standing.slots(lambda slot: slot.trouble is Trouble.GAVE_UP)
    tasks = (standing.census.occupants(slot).gave_up for slot in slots)
    return any(task and task.spec.version == standing.target for task in tasks)


def _done_at(standing: Standing, now: datetime) -> datetime | None:
    """When every slot will have proved itself on the target, if nothing changes."""

    def arrived(slot: SlotState) -> bool:
        return slot.ready and slot.version == standing.target

    excused = set(standing.excused())
    if standing.count(arrived) - standing.count_excused(arrived) < standing.desired - len(excused):
        return None
    if any(state.stopping for state, _ in standing.census.by_state()):
        return None
    done_at = now
    for slot in standing.slots(lambda slot: True):
        if slot in excused:
            continue
        main = standing.census.occupants(slot).main
        proven = main and proven_at(main, standing.service.spec.update.min_healthy)
        if not proven:
            return None
        done_at = max(done_at, proven)
    return done_at


def _blocker(standing: Standing) -> str:
    if trouble := describe_trouble(standing):
        return trouble
    waiting = next(standing.slots(lambda slot: not slot.ready), None)
    return "" if waiting is None else explain_slot(standing, waiting)


def _fail(
    standing: Standing, reason: str, decision: Decision, moment: Moment, **details: Any
) -> None:
    deployment, service = standing.deployment, standing.service
    good = deployment.spec.last_good
    if good and service.spec.update.on_failure == "rollback" and not deployment.spec.rollback_to:
        restored = replace(standing.spec(good), replicas=service.spec.replicas)
        rollouts.begin(standing.view, service, restored, decision, moment, rollback_to=good)
        reason += f" It is rolled back to the spec of version {good}."
    _finish(deployment, DeploymentState.FAILED, reason, decision, moment.now, **details)


def _finish(
    deployment: Deployment,
    state: DeploymentState,
    reason: str,
    decision: Decision,
    now: datetime,
    **details: Any,
) -> None:
    status = replace(deployment.status, state=state, reason=reason, finished_at=now, **details)
    decision.update(deployment, status=status)
