"""What must hold after every step. The checks count for themselves, and use none of the rules."""

from collections import Counter

from covey.agent.session.workload import lease_of
from covey.schemas import Deployment, Desired, Health, Node, ServiceVersion, Task
from covey.schemas import DeploymentState as State
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.network import NodeSubnet, ServiceAddress
from tests.support.simulation.describe import describe
from tests.support.simulation.firings import Firings
from tests.support.simulation.invariants import (
    CAPACITY,
    FORWARD,
    IN_PLACE,
    PORTS,
    REACHES,
    REGIONS,
    SLOT,
    TRUTH,
    UNIQUE,
    require,
    tasks_of,
)
from tests.support.simulation.runs import Runs
from tests.support.simulation.safety import Safety
from tests.support.simulation.volumes import Volumes

_DESIRED = {desired: rank for rank, desired in enumerate(Desired)}
_STATES = {state: min(rank, 3) for rank, state in enumerate(State)}


class Checks:
    def __init__(self, region):
        self._region, self._clock = region, region.clock
        self.safety, self.runs, self.firings = Safety(region), Runs(region), Firings(region)
        self.volumes = Volumes(region)
        self.last_write = 0.0
        self.reached = set()
        """Each (rollout, state) that this region has ever stored, even if it then forgot."""

    def committed(self, writer, changes):
        self.last_write, view = self._clock.time, self._region.view
        for at, (old, new) in enumerate(changes):
            if self._clock.trace is not None:
                what = describe(new) if new else f"deletes {describe(old)}"
                self._clock.log(f"{self._region.name} {writer}", what)
            self.safety.committed(view, old, new)
            self.runs.committed(old, new)
            self.firings.committed(old, new)
            self.volumes.committed(old, new)
            if isinstance(new, Task):
                younger = [later for before, later in changes[at:] if before is None]
                self._task(view, old, new, younger)
            elif isinstance(new, Deployment):
                self._deployment(view, old, new)
            elif isinstance(new, NodeSubnet | ServiceAddress):
                holders = [each for each in view.all(type(new)).values() if each.spec == new.spec]
                require(len(holders) == 1, UNIQUE, "it is shared", *holders)

    def rewound(self):
        self.runs.rewound()
        self.firings.rewound()
        self.volumes.rewound()

    def _task(self, view, old, new, younger):
        """`younger` holds what the same commit goes on to create."""
        if old:
            forward = _DESIRED[new.spec.desired] >= _DESIRED[old.spec.desired]
            forward &= new.status.state.step >= old.status.state.step
            forward &= not old.finished or new.status == old.status
            require(forward, FORWARD, "a task went back", old, new)
            same = (old.slot, old.spec.epoch) == (new.slot, new.spec.epoch)
            require(same, SLOT, "a task's slot or epoch changed", old, new)
            require(old.placement in (None, new.placement), IN_PLACE, "a placement changed", new)
        if _is_recovered(new):
            return  # It ran beside whatever the rewound store has done since.
        if not old or old.spec is not new.spec:
            for other in view.all(Task).values():
                if other is new or (other.spec.service, other.slot) != (new.spec.service, new.slot):
                    continue
                if _is_recovered(other):
                    continue
                twins = other.wanted and new.wanted and other.spec.surge == new.spec.surge
                require(not twins, SLOT, "two tasks are wanted", other, new)
                rises = old or other in younger or other.spec.epoch < new.spec.epoch
                require(rises, SLOT, "an epoch fell", other, new)
        released = old and old.spec.replaces and not new.spec.replaces
        if new.placement and (released or not (old and old.placement)):
            self._placed(view, new)

    def _placed(self, view, task):
        """A staged task shares its predecessor's resources, so either of the two must fit."""
        on_node = [t for t in view.all(Task).values() if t.node == task.node and not t.finished]
        staged = [t for t in on_node if t.staged]
        now = [t for t in on_node if not t.spec.replaces]
        later = [t for t in now if t.metadata.uid not in {h.spec.replaces for h in staged}] + staged
        node = view.get(Node, task.node)
        for held in (now, later) if node else ():
            needs = [view.get(ServiceVersion, t.version_key).spec.task for t in held]
            capacity = node.status.capacity
            fits = (
                sum(need.resources.cpu for need in needs) <= capacity.cpu
                and sum(need.resources.memory for need in needs) <= capacity.memory
                and sum(need.disk for need in needs) <= capacity.disk
            )
            require(fits, CAPACITY, f"{task.node} is", *held)
            ports = Counter(port for t in held for port in t.placement.host_ports())
            require(max(ports.values(), default=1) == 1, PORTS, f"one is on {task.node}", *held)

    def _deployment(self, view, old, new):
        before, state = old and old.status.state, new.status.state
        if before is state:
            return
        require(not old or _STATES[state] > _STATES[before], FORWARD, "it went back", old, new)
        rollout, here = new.spec.rollout, self._region.name
        again = (rollout, state) in self.reached
        self.reached.add((rollout, state))
        federation = view.get(Federation, new.service_key)
        if not rollout or rollout != federation.plan.id or again:
            return
        requests, rules = federation.ledger.requests, federation.plan.manifest.spec.multiregion
        order = [name for name in federation.plan.regions if name not in requests.skipped]
        if here not in order:
            return
        earlier, window = order[: order.index(here)], rules.max_parallel or len(order)
        if state is State.RUNNING:
            done = [State.BLOCKED, State.SUCCESSFUL]
            done += [State.FAILED] * (rules.on_failure == "fail-local")
            reached = (self._region.regions[name].checks.reached for name in earlier)
            busy = sum(not any((rollout, each) in states for each in done) for states in reached)
            require(busy < window, REGIONS, f"{here} started behind {busy} busy regions", new)
        elif state is State.PENDING and len(earlier) < window:
            ended = any(report.state.finished for report in federation.ledger.reports.values())
            held = ended or requests.aborted or requests.paused(here) or federation.ledger.gone
            held = held or federation.plan.hook_region not in (None, here)
            require(held, REGIONS, f"{here} is in the first window, and waits", new)

    def decided(self, controller, view, decision):
        """Status is judged by the view that it was computed from."""
        self.safety.decided(view, decision)
        if decision.changes:  # So that a write which is on its way does not look like idleness.
            self.last_write = self._clock.time
        if controller != "status":
            return
        for _, service in decision.changes:
            status, highest = service.status, service.spec.replicas
            ready = {
                task.slot
                for task in tasks_of(view, service)
                if task.wanted and task.status.ready and not (task.finished or task.status.lost)
                if highest is None or task.slot <= highest
            }
            require(status.ready == len(ready), TRUTH, f"{len(ready)} are ready", service)
            whole = len(ready) == (status.desired if highest is None else highest)
            require(whole or status.health is not Health.HEALTHY, TRUTH, "it is short", service)

    def dispatched(self, view, sessions):
        """With nothing on its way, a node has every task that the dispatcher knows to be its."""
        for task in view.all(Task).values():
            session = task.wanted and task.node and sessions.session(task.node)
            if not session or session.in_flight or not session.has_reported_all or task.finished:
                continue
            machine, uid = self._region.machines[task.node], task.metadata.uid
            if uid in machine.runs or not machine.session or machine.session.id != session.id:
                continue
            may_wait = lease_of(view.get(ServiceVersion, task.version_key).spec)
            may_wait = may_wait or task.node in sessions.network._awaiting_addresses
            may_wait = may_wait or uid in session.assignments.gated or session.receipts
            require(may_wait, REACHES, "nothing is being sent", task)

    def starting(self, machine, run):
        """A `fence` slot is judged by what the machines run, whatever the store says."""
        self.safety.starting(machine, run)
        self.runs.starting(machine, run)
        if run.assignment.volumes:
            self.volumes.starting(machine, run)
        if not lease_of(run.spec):
            return
        everywhere = self._region.machines.values()
        for host in everywhere if run.assignment.slot else [machine]:
            for other in host.runs.values():
                twin = other.alive and other.slot == run.slot and lease_of(other.spec)
                how = f"{run.assignment.name} starts on {machine.name} while"
                require(not twin, SLOT, f"{how} {other.assignment.name} runs on {host.name}")


def _is_recovered(task):
    return task.spec.attempt and task.spec.attempt.recovered
