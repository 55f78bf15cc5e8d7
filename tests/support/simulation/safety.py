"""What works is not stopped needlessly, and a version is good only once it has run.

Like the other checks, these count for themselves and use none of the rules. A decision is judged
by the view that it was drawn from.
"""

from covey.schemas import Deployment, Desired, Node, NodeState, Service, ServiceVersion, Task
from covey.schemas import TaskState as State
from covey.schemas.objects.task import Cause
from tests.support.simulation.dispatcher import NODE_TIMEOUT
from tests.support.simulation.invariants import GOOD, KEPT, RERUN, SAME, SILENCE, require, tasks_of


class Safety:
    def __init__(self, region):
        self._region, self._clock = region, region.clock
        self._heard = {}
        self._ran = set()
        """Each (service uid, version) that has had a ready task, even if the store then forgot."""
        self._ended = {}
        """By (service uid, slot): the era, version and retries of a task not to be restarted."""

    def heard(self, node):
        self._heard[node] = self._clock.time

    def decided(self, view, decision):
        for old, new in decision.changes:
            if not (isinstance(old, Task) and isinstance(new, Task)):
                continue
            at_work = old.serving or (old.status.lost and old.status.state is State.RUNNING)
            if at_work and old.wanted and not (new.wanted or old.spec.surge):
                excused = _may_stop(view, old, new, self._clock.now())
                require(excused, KEPT, "nothing is there to replace it", new)
            if new.status.lost_at and new.status.lost_at != old.status.lost_at:
                self._given_up_for_lost(view, new)

    def _given_up_for_lost(self, view, task):
        node = view.get(Node, task.node)
        if node is None or task.status.reason != "its node is down":
            return
        others = [each for each in view.all(Node).values() if each is not node]
        up = node.status.state is NodeState.READY or node.status.presumed_up
        up &= any(each.status.state is NodeState.READY for each in others)
        latest = max(self._heard.values(), default=0)
        require(not up or self._clock.time - latest < NODE_TIMEOUT, SILENCE, "none is heard", task)

    def committed(self, view, old, new):
        if isinstance(new, Task):
            self._task(view, old, new)
        elif isinstance(new, Deployment):
            self._deployment(view, new)

    def _deployment(self, view, new):
        spec, status, owner = new.spec, new.status, new.metadata.owner_uid
        if spec.last_good and owner:
            # A region that was rewound learns from its peers what it had proved.
            told = self._region.store.rewound_era and len(self._region.regions) > 1
            ran = told or (owner, spec.last_good) in self._ran
            require(ran, GOOD, f"version {spec.last_good} never ran", new)
        if status.state == "successful" and spec.automatic and not status.untried:
            self._ran.add((owner, spec.version))  # Its spec may have run to its end before.
        if task := view.get(Task, f"default/{status.failed_task}"):
            require(task.status.cause is not Cause.NODE, GOOD, "its node was at fault", new)

    def _task(self, view, old, new):
        slot, era = (new.metadata.owner_uid, new.slot), self._region.store.position.era
        if new.serving:
            self._ran.add((new.metadata.owner_uid, new.spec.version))
        if new.spec.desired is Desired.REMOVE:
            self._ended.pop(slot, None)
        elif old and new.spec.gave_up and not old.spec.gave_up and new.finished:
            self._ended.setdefault(slot, {})[new.spec.version] = era, new.spec.retries
        elif not old and (service := view.get(Service, new.service_key)):
            spec = view.get(Deployment, service.deployment_key).spec
            ended = self._ended.get(slot, {}).get(spec.rollback_to)
            again = ended and spec.automatic and new.spec.version == spec.version
            # Across regions, a rollback's spec comes from the plan, and may be another.
            earlier = again and view.get(ServiceVersion, service.version_key(spec.rollback_to))
            again = earlier and earlier.spec == view.get(ServiceVersion, new.version_key).spec
            unasked = ended == (era, service.rollout.retries)
            require(not (again and unasked), RERUN, f"version {spec.rollback_to} had ended", new)

    def starting(self, machine, run):
        """Judged by what the machines run, unless the store may have forgotten a version's pins."""
        if self._region.store.rewound_era:
            return
        for host in self._region.machines.values():
            for other in host.runs.values():
                alike = other.alive and other.assignment.spec_key == run.assignment.spec_key
                how = f"{run.assignment.name} runs {run.images}, and {other.assignment.name}"
                require(not alike or other.images == run.images, SAME, f"{how} {other.images}")


def _may_stop(view, task, retired, now):
    service = view.get(Service, task.service_key)
    if service is None or service.metadata.uid != task.metadata.owner_uid:
        return True
    if (node := view.get(Node, task.node)) is None:
        return True
    if retired.spec.gave_up or (node.spec.drain_by and node.spec.drain_by <= now):
        return True
    if node.spec.drain_by and task.placement.volumes:
        return True  # It cannot move.
    others = [each for each in tasks_of(view, service) if each.wanted and each is not task]
    beside = next((each for each in others if each.slot == task.slot), None)
    replicas = service.spec.replicas
    if replicas is None:
        own = view.get(ServiceVersion, task.version_key).spec
        moved_on = any(t.serving and t.spec.version == service.rollout.version for t in others)
        if (
            node.spec.drain_by
            or _excludes(own, node)
            or (_excludes(service.spec, node) and moved_on)
        ):
            return True
    elif task.slot > replicas:
        since = task.spec.surplus_since
        overdue = since and since + service.spec.update.deadline <= now
        enough = len({each.slot for each in others if each.serving}) >= replicas
        return overdue or enough or task.status.lost
    if beside and task.status.lost and not beside.staged and service.spec.update.canaries:
        return True  # The canary takes the slot's second place, so none can be staged.
    return beside and (beside.status.prepared or beside.status.state is State.RUNNING)


def _excludes(spec, node):
    return spec.placement.constraints and node.metadata.labels.get("zone") != "a"
