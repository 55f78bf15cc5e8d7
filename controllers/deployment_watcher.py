"""The deployment watcher: decides when a rollout has succeeded or failed, and rolls it back."""

from collections.abc import Iterable
from typing import Any

from ..bus.view import Change, Grouping, View
from ..schemas import Deployment, Node, Service, ServiceVersion, Task
from .rules import rollouts
from .rules.progress import Done, Failure, assess
from .rules.service_keys import services_affected
from .rules.standing import Standing
from .rules.transitions import Event, after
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
            elif service.deployment_key != deployment.metadata.key:
                reason = f"It was superseded by version {service.rollout.version}."
            else:
                decision.guard(service, "metadata")
                decision.guard(deployment, "spec")
                _watch(Standing(view, service), decision, moment)
                continue
            status = after(deployment.status, Event.CANCEL, moment.now, reason)
            decision.update(deployment, status=status)
        return decision


def _watch(standing: Standing, decision: Decision, moment: Moment) -> None:
    deployment = standing.deployment
    if deployment.spec.aborted:
        _give_up(standing, Event.CANCEL, "It was aborted.", decision, moment)
        return
    match assess(standing, decision, moment.now):
        case Failure(reason, task):
            details = (
                {"failed_task": task.metadata.name, "stderr": task.status.stderr} if task else {}
            )
            _give_up(standing, Event.FAIL, reason, decision, moment, **details)
        case Done():
            decision.update(deployment, status=after(deployment.status, Event.FINISH, moment.now))
        case status:
            decision.update(deployment, status=status)


def _give_up(
    standing: Standing,
    event: Event,
    reason: str,
    decision: Decision,
    moment: Moment,
    **details: Any,
) -> None:
    deployment, service = standing.deployment, standing.service
    good = deployment.spec.last_good
    wanted = event is Event.CANCEL or service.spec.update.on_failure == "rollback"
    if good and wanted and not deployment.spec.rollback_to:
        restored = rollouts.roll_back(standing.view, service, good, decision, moment)
        reason += f" Version {restored.rollout.version} restores the spec of version {good}."
        details["rolled_back_by"] = restored.rollout.deployment
    decision.update(
        deployment, status=after(deployment.status, event, moment.now, reason, **details)
    )
