"""The deployment watcher's loop. A key is a service's, or the bare name of another region."""

from collections.abc import Iterable

from covey.bus.cache.view import Change, View
from covey.controllers.deployment_watcher.multiregion import advance
from covey.controllers.deployment_watcher.progress import next_status
from covey.controllers.domain.dependencies import Dependents
from covey.controllers.domain.indexes import grouping
from covey.controllers.domain.regions import plans
from covey.controllers.domain.rollouts.secret_refresh import refresh
from covey.controllers.domain.rollouts.transitions import Event, after
from covey.controllers.domain.secrets import ServicesByContent
from covey.controllers.domain.services.state import ServiceState
from covey.controllers.domain.services.watches import (
    only_status_changed,
    services_on_node,
)
from covey.controllers.runtime.controller import Controller
from covey.controllers.runtime.decision import Decision, Moment
from covey.controllers.runtime.wiring import Wiring, own_key
from covey.schemas import Deployment, Job, Node, Run, Service, ServiceVersion, Task
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.region import Contact, Region
from covey.schemas.objects.secrets import Config, ContentRevision, HeldKeys, Secret, content_key
from covey.schemas.objects.service import ImagePins

UnfinishedDeployments = grouping(
    Deployment, lambda each: None if each.status.state.finished else each.service_key
)


class DeploymentWatcher(Controller[str]):
    """Decides with no I/O. `peer_sync.py` adds the I/O that fills `inbox` and `contacts`."""

    name = "deployment-watcher"
    watches = (
        Service,
        ServiceVersion,
        ImagePins,
        Deployment,
        Task,
        Node,
        Federation,
        Region,
        Secret,
        Config,
        ContentRevision,
        HeldKeys,
        Job,
        Run,
    )

    def __init__(self, region: str = "local") -> None:
        self.region = region
        self.inbox: dict[str, Federation] = {}
        """Peers' copies by key. Losing one is harmless: they repeat it until it is stored."""
        self.contacts: dict[str, Contact] = {}

    def keys(self, view: View) -> Iterable[str]:
        unfinished = view.index(UnfinishedDeployments).groups
        users = view.index(ServicesByContent).services
        return {*unfinished, *users, *view.all(Federation), *view.all(Region), *self.inbox}

    def wiring(self) -> Wiring[str]:
        return (
            Wiring[str]()
            .watches(Service, Deployment, Federation, Job, Run, keys=_service_and_dependents)
            .watches(Region, keys=own_key)
            .watches(Task, keys=_owner_if_deploying)
            .watches(Node, keys=_services_deploying)
            .watches(Secret, Config, ContentRevision, HeldKeys, keys=_services_using)
        )

    def reconcile(self, view: View, key: str, moment: Moment) -> Decision:
        decision = Decision()
        if region := view.get(Region, key):
            decision.update(region, status=self.contacts.get(key, region.status))
            return decision
        received = self.inbox.pop(key, None)
        if received and not plans.is_unrelated(view, received, self.region):
            plans.store_federation(view, received, self.region, decision, moment)
        service, federation = view.get(Service, key), view.get(Federation, key)
        for deployment in view.index(UnfinishedDeployments)[key].values():
            if decision.changes:
                break
            if reason := _why_obsolete(deployment, service, federation):
                status = after(deployment.status, Event.CANCEL, moment.now, reason)
                decision.update(deployment, status=status)
            elif service and not deployment.spec.rollout:
                decision.guard(deployment, "spec")
                status = next_status(ServiceState(view, service), None, decision, moment)
                decision.update(deployment, status=status)
        if federation and not decision.changes:
            advance(view, federation, self.region, decision, moment)
        if service and not decision.changes:
            refresh(view, service, decision, moment)
        if service:
            decision.guard(service, "metadata")
        return decision


def _service_and_dependents(view: View, change: Change) -> Iterable[str]:
    """The service that changed or whose hook did, and the deployments that may wait for it."""
    obj, deploying = change.obj, view.index(UnfinishedDeployments).groups
    if isinstance(obj, Deployment):
        key, own = obj.service_key, True
    elif isinstance(obj, Run):
        key, own = obj.job_key, obj.job_key in deploying
    elif isinstance(obj, Service):
        key, own = obj.metadata.key, not only_status_changed(change)
    else:
        key, own = obj.metadata.key, isinstance(obj, Federation)
    return [key] * own + sorted(each for each in view.index(Dependents)[key] if each in deploying)


def _owner_if_deploying(view: View, change: Change) -> Iterable[str]:
    task = change.obj
    assert isinstance(task, Task)
    key = task.owner_key
    return (key,) if key in view.index(UnfinishedDeployments).groups else ()


def _services_deploying(view: View, change: Change) -> Iterable[str]:
    return [key for key in services_on_node(view, change) if view.index(UnfinishedDeployments)[key]]


def _services_using(view: View, change: Change) -> Iterable[str]:
    obj, users = change.obj, view.index(ServicesByContent)
    if isinstance(obj, Secret | Config):
        return list(users.using(obj.metadata.namespace, content_key(type(obj), obj.metadata.name)))
    if isinstance(obj, ContentRevision):
        return list(users.using(obj.spec.namespace, obj.spec.content))
    return list(users.services)


def _why_obsolete(
    deployment: Deployment, service: Service | None, federation: Federation | None
) -> str | None:
    if federation and deployment.spec.rollout not in (None, federation.plan.id):
        newer = federation.plan
        what = "superseded by a later rollout" if newer.manifest else "deleted"
        return f"It was {what} from {newer.id.origin}."
    if deployment.metadata.owner is None:
        return None  # It is pending, and the service has not been touched.
    if service is None or service.metadata.uid != deployment.metadata.owner_uid:
        return "The service was deleted."
    if service.deployment_key != deployment.metadata.key:
        return f"It was superseded by version {service.rollout.version}."
    return None
