"""The real decisions in one view, with a simulated clock and simulated agents.

Controllers are woken only through `affected` and their own timers, as in production. Each time
the world settles, it checks that a full pass would write nothing: a missed wake-up fails the test.
"""

from collections import Counter
from dataclasses import replace
from datetime import timedelta
from random import Random

from covey.bus.cache.view import View
from covey.controllers import Controller, Decision, Moment
from covey.controllers.deployment_watcher.controller import DeploymentWatcher
from covey.controllers.dispatcher.controller import Dispatcher
from covey.controllers.dispatcher.fencing import Fencing
from covey.controllers.dispatcher.node_down import NodeTimeout, record_node_down
from covey.controllers.dispatcher.reports import confirm_readiness, record_node_up
from covey.controllers.dispatcher.session import Session
from covey.controllers.domain import nodes as maintenance
from covey.controllers.domain.indexes import TasksByService
from covey.controllers.domain.rollouts import actions, start
from covey.controllers.global_orchestrator import GlobalOrchestrator
from covey.controllers.reaper import Reaper
from covey.controllers.replicated_orchestrator import ReplicatedOrchestrator
from covey.controllers.scheduler.controller import Scheduler
from covey.controllers.status import StatusController
from covey.schemas import (
    Availability,
    Deployment,
    Desired,
    Metadata,
    Node,
    Service,
    ServiceVersion,
    Task,
    TaskState,
)
from covey.schemas.objects.claims import claims_of
from covey.schemas.objects.gc import Sweep
from covey.schemas.objects.kind_info import API
from covey.schemas.objects.kinds import KINDS, OWNERSHIP, PARTS
from covey.schemas.objects.task import Cause, Rejection
from covey.schemas.protocol import NodeInfo, Report
from covey.schemas.units import parse_duration
from tests.support.objects import START, manifest, node

_CHECKS = {("false",): "unready", ("mistyped",): "mistyped"}


class Fleet(Controller):
    """Stands in for the dispatcher's I/O and the agents. A task's command says how it behaves:

    `crash` exits 1 at once, `unready` never passes its check, `linger` ignores a stop until
    `World.exit` is called, and anything else runs and is ready. While it is staged, `unpullable`
    fails, and `pulling` is never prepared. The check `mistyped` is rejected as an edit in place.
    """

    name = "dispatcher"
    watches = Dispatcher.watches
    keys = Dispatcher.keys
    wiring = Dispatcher.wiring

    def affected(self, view, change):
        """Unlike the dispatcher's decision, an agent acts on a placement too."""
        placed = isinstance(change.obj, Task) and change.obj.node
        return (placed,) if placed else super().affected(view, change)

    def __init__(self):
        self.sessions = {}
        self.silent_since = {}
        self.rejecting = set()
        self.faulty = set()
        self.tags = {}
        """The build that each image's name leads to. While it is empty, no image is pinned."""
        self.started = []
        self.fencing = Fencing(lambda: 0, float("-inf"))

    def reconcile(self, view, key, moment):
        if since := self.silent_since.get(key):
            silence = NodeTimeout(since, moment.now - since, timedelta(), timedelta(hours=24))
            return record_node_down(view, key, silence, moment.now)
        session = self.sessions[key]
        assignments = session.assignments.current(view, session.reports, self.fencing)
        for uid, assignment in assignments.items():
            template = view.get(ServiceVersion, assignment.spec_key).spec.task
            check = template.check and template.check.command
            command = _CHECKS.get(check) or next(iter(template.command), "")
            last = session.reports.get(uid)
            report = self._act(key, assignment, command, last)
            if self.tags and template.image and not report.images:
                found = {template.image: self.tags[template.image]}
                report = replace(report, images=assignment.images or found)
            session.reports[uid] = report
        decision = record_node_up(view, session, moment)
        if not decision.changes:
            confirm_readiness(view, key, moment.now, decision, moment.now)
        return decision

    def _act(self, node_name, assignment, command, last):
        uid = assignment.uid
        if last and last.state.finished:
            return last
        if assignment.prepare:
            if command == "unpullable":
                return Report(uid=uid, state=TaskState.FAILED, cause=Cause.PULL, reason="no tag")
            return last or Report(uid=uid, state=TaskState.STARTING, prepared=command != "pulling")
        last = last if last and last.state is TaskState.RUNNING else None
        if not assignment.run:
            if last and command == "linger":
                return replace(last, ready=False)
            return Report(uid=uid, state=TaskState.STOPPED)
        if last:
            edited = last.version != assignment.version
            if edited and command == "mistyped":
                rejected = Rejection(version=assignment.version, reason="HTTP 404")
                return replace(last, rejected=rejected)
            ready = command != "unready" if edited else last.ready
            return replace(last, version=assignment.version, ready=ready, rejected=None)
        self.started.append(assignment.name)
        if node_name in self.rejecting:
            return Report(uid=uid, state=TaskState.FAILED, cause=Cause.START, reason="rejected")
        if node_name in self.faulty:
            return Report(uid=uid, state=TaskState.FAILED, cause=Cause.NODE, reason="disk full")
        if command == "crash":
            return exited(uid, 1)
        ready = command != "unready"
        return Report(uid=uid, state=TaskState.RUNNING, ready=ready, version=assignment.version)


def exited(uid, code):
    return Report(
        uid=uid,
        state=TaskState.FAILED if code else TaskState.COMPLETED,
        cause=Cause.EXIT if code else None,
        exit_code=code,
        reason=f"exited with code {code}",
    )


class World:
    def __init__(self, nodes=3, seed=0, region="local", **node_options):
        self.view = View(KINDS.values())
        self.now = self._resumed_at = START
        self.random = Random(seed)
        self.fleet = Fleet()
        self.controllers = {
            controller.name: controller
            for controller in (
                ReplicatedOrchestrator(),
                GlobalOrchestrator(),
                Scheduler(),
                self.fleet,
                DeploymentWatcher(region),
                StatusController(),
                Reaper(store=None, task_history=5),
            )
        }
        self.stopped = set()
        """Controllers that are not running just now."""
        self.observers = []
        """Called after every commit."""
        self._queue = {}
        self._timers = {}
        self._claims = Counter()
        for number in range(1, nodes + 1):
            self.add_node(f"node-{number}", **node_options)

    # What operators do

    def request(self, decide):
        """Commit what the API would, and settle."""
        decision = Decision()
        result = decide(decision)
        self._commit(API, decision)
        self.settle()
        return result

    def apply(self, name="web", command=None, **spec):
        if command:
            spec["task"] = spec.get("task", {}) | {"command": command.split()}
        wanted = manifest(name, **spec)
        return self.request(lambda d: start.apply(self.view, wanted, d, self.moment))

    def deploy(self, name="web", **spec):
        """Apply, and wait for the deployment to succeed."""
        self.apply(name, **spec)
        self.run_until(lambda: self.deployment(name).status.state.finished)
        assert self.deployment(name).status.state == "successful", self.deployment(name).status
        assert self.deployment(name).spec.rollback_to is None

    def scale(self, replicas, name="web"):
        self.request(lambda d: start.scale(self.view, self.service(name), replicas, d, self.moment))

    def delete(self, name="web"):
        self.request(lambda decision: decision.delete(self.service(name)))

    def rollout(self, verb, name="web", **options):
        act = getattr(actions, verb)
        self.request(lambda d: act(self.view, self.service(name), d, self.moment, **options))

    def label(self, name, **labels):
        stored = self.view.get(Node, name)
        self.request(lambda d: d.update(stored, metadata=replace(stored.metadata, labels=labels)))

    def set_availability(self, name, availability, deadline=None):
        stored, deadline = self.view.get(Node, name), deadline and parse_duration(deadline)
        wanted = Availability(availability)
        self.request(
            lambda d: maintenance.set_availability(stored, wanted, d, self.moment, deadline)
        )

    def drain(self, name, deadline=None):
        self.set_availability(name, "draining", deadline)

    def delete_node(self, name):
        self.fleet.silent_since.setdefault(name, self.now)
        self.request(lambda d: maintenance.remove_node(self.view.get(Node, name), d, self.moment))

    def collect(self):
        self.request(lambda decision: decision.create(Sweep(metadata=Metadata(name="gc"))))
        self.run_until(lambda: not self.view.all(Sweep))

    # What happens to machines

    def add_node(self, name, **options):
        made = node(name, **options)
        info = NodeInfo(
            address=made.status.address,
            capacity=made.status.capacity,
            arch=made.status.arch,
            os=made.status.os,
            drivers=made.status.drivers,
            allows=made.status.allows,
            labels=made.metadata.labels,
            prepares=True,
        )
        self.fleet.sessions[name] = Session("session", name, "nonce", f"key-{name}", info)
        self._stir(name)

    def cut_off(self, name):
        """The node is marked down. Its tasks run on."""
        self.fleet.silent_since.setdefault(name, self.now)
        self._stir(name)

    def reconnect(self, name):
        self.fleet.silent_since.pop(name, None)
        self._stir(name)

    def report(self, task, report):
        self.fleet.sessions[task.node].reports[task.metadata.uid] = report
        self._stir(task.node)

    def exit(self, task, code=1):
        stopping = not self.view.get(Task, task.metadata.key).wanted
        uid = task.metadata.uid
        self.report(task, Report(uid=uid, state="stopped") if stopping else exited(uid, code))

    def crash(self, slot, name="web", code=1):
        self.exit(self.task(slot, name), code)

    def set_ready(self, task, ready):
        last = self.fleet.sessions[task.node].reports[task.metadata.uid]
        self.report(task, replace(last, ready=ready, reason="" if ready else "HTTP 500"))

    def hear(self, news):
        """Another region's copy of a multi-region service arrives."""
        if "deployment-watcher" not in self.stopped:
            self.controllers["deployment-watcher"].inbox[news.metadata.key] = news
            self._queue["deployment-watcher", news.metadata.key] = None
            self.settle()

    def resume(self, name):
        """Start a stopped controller again. Like a new leader, it begins with a full pass."""
        self.stopped.discard(name)
        self._resumed_at = self.now
        self._queue.update({(name, key): None for key in self.controllers[name].keys(self.view)})
        self.settle()

    # What can be seen

    @property
    def moment(self):
        return Moment(self.now, self.random, self._resumed_at)

    def service(self, name="web"):
        return self.view.get(Service, f"default/{name}")

    def status(self, name="web"):
        return self.service(name).status

    def deployment(self, name="web", version=None):
        service = self.service(name)
        key = service.version_key(version) if version else service.deployment_key
        return self.view.get(Deployment, key)

    def tasks(self, name="web"):
        tasks = self.view.index(TasksByService)[f"default/{name}"].values()
        return sorted(tasks, key=lambda task: (str(task.slot).zfill(9), task.spec.epoch))

    def wanted(self, name="web"):
        return [task for task in self.tasks(name) if task.wanted]

    def live(self, name="web"):
        """Placed, free to start, and not known to have ended."""
        placed = (task for task in self.tasks(name) if task.placement and not task.spec.replaces)
        return [task for task in placed if not task.finished]

    def surges(self, name="web"):
        return [task for task in self.wanted(name) if task.spec.surge]

    def versions(self, name="web"):
        """Of each slot's main task."""
        return [task.spec.version for task in self.wanted(name) if not task.spec.surge]

    def task(self, slot, name="web"):
        (task,) = (t for t in self.wanted(name) if t.slot == slot and not t.spec.surge)
        return task

    def record(self, measure):
        """A list that gains `measure()` after every commit."""
        seen = []
        self.observers.append(lambda: seen.append(measure()))
        return seen

    # Time

    def wait(self, duration):
        end = self.now + parse_duration(duration)
        while self._tick(end):
            pass
        self.now = end

    def run_until(self, condition, limit="1h"):
        end = self.now + parse_duration(limit)
        while not condition():
            assert self._tick(end), f"it did not happen within {limit}"

    def settle(self):
        for _ in range(30_000):
            if not self._queue:
                self._check_converged()
                return
            name, key = entry = self.random.choice(list(self._queue)[:8])
            del self._queue[entry]
            if name in self.stopped:
                continue
            self.now += timedelta(microseconds=1)
            decision = self.controllers[name].reconcile(self.view, key, self.moment)
            self._timers.pop(entry, None)
            if decision.wake_at:
                self._timers[entry] = decision.wake_at
            if decision.changes:
                self._commit(name, decision)
                if not decision.final:
                    self._queue[entry] = None
        raise AssertionError("the controllers never stop writing")

    def _stir(self, node_name):
        self._queue["dispatcher", node_name] = None
        self.settle()

    def _tick(self, end):
        soonest = min(self._timers.values(), default=None)
        if soonest is None or soonest > end:
            return False
        self.now = max(self.now, soonest)
        self._fire_timers()
        self.settle()
        return True

    def _fire_timers(self):
        for entry, at in list(self._timers.items()):
            if at <= self.now:
                del self._timers[entry]
                self._queue[entry] = None

    def _check_converged(self):
        self._fire_timers()
        if self._queue:
            self.settle()
            return
        for name, controller in self.controllers.items():
            for key in set(controller.keys(self.view)) if name not in self.stopped else ():
                changes = controller.reconcile(self.view, key, self.moment).changes
                assert not changes, f"{name} was not woken for {key}: {changes[0].new}"

    def _commit(self, writer, decision):
        for change in decision.changes:
            _check_write(writer, *change)
            stored = self.view.put(type(change.obj), change.obj.metadata.key, change.new).old
            assert stored is change.old, "two writes to one object were not chained"
            self._claims.subtract(claims_of(change.old))
            self._claims.update(claims_of(change.new))
        for change in decision.changes:
            assert all(self._claims[claim] == 1 for claim in claims_of(change.new)), change.new
            for name, controller in self.controllers.items():
                if type(change.obj) in controller.watches:
                    keys = controller.affected(self.view, change)
                    self._queue.update({(name, key): None for key in keys})
        for observer in self.observers:
            observer()


def _check_write(writer, old, new):
    rule = OWNERSHIP[type(old or new)]
    if new is None:
        assert writer in rule.delete
    if not (old and new):
        return
    handed_over = rule.handover and getattr(old, rule.handover[0])
    owners = rule.handover[1] if handed_over else rule.update
    for part in PARTS[type(new)]:
        if getattr(old, part) is not getattr(new, part):
            assert writer in owners.get(part, ()), f"{writer} wrote {part} of {new}"
    if isinstance(new, Task):
        order = list(Desired)
        assert order.index(new.spec.desired) >= order.index(old.spec.desired)
        assert new.status.state.step >= old.status.state.step
        assert not old.finished or new.status is old.status
