"""The real decisions in one view, with a simulated clock and simulated agents.

It is the loop that `plan` runs, in a random order. Each time the world settles, it checks that a
full pass would write nothing, so a missed wake-up fails the test.
"""

from collections import Counter
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from random import Random

import pytest

from covey.bus.cache.view import View
from covey.controllers import Controller, Decision, Moment
from covey.controllers.dispatcher.controller import Dispatcher
from covey.controllers.dispatcher.fencing import Fencing
from covey.controllers.dispatcher.node_down import NodeTimeout, record_node_down
from covey.controllers.dispatcher.reports import confirm_readiness, record_node_up
from covey.controllers.dispatcher.session import Session
from covey.controllers.domain import nodes as node_rules
from covey.controllers.domain.indexes import TasksByService
from covey.controllers.domain.rollouts import actions, start
from covey.controllers.registry import CONTROLLERS
from covey.controllers.runtime.memory_loop import MemoryLoop
from covey.controllers.settings import ControllerSettings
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


class FakeFleet(Controller):
    """Stands in for the dispatcher's I/O and the agents. A task's command decides:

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
            timeout = NodeTimeout(since, moment.now - since, timedelta(), timedelta(hours=24))
            return record_node_down(view, key, timeout, moment.now)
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


class World(MemoryLoop):
    """It has the built-in controllers that need no bus, a `FakeFleet`, and any `controllers`."""

    def __init__(self, nodes=3, seed=0, region="local", controllers=(), **node_options):
        self.random = Random(seed)
        self.fleet = FakeFleet()
        settings = ControllerSettings.model_construct(region=region)
        built_in = (
            self.fleet if name == self.fleet.name else each.build(settings, None)
            for name, each in CONTROLLERS.items()
            if name == self.fleet.name or not each.needs_bus
        )
        moment = Moment(START, self.random, START)
        super().__init__(View(KINDS.values()), [*built_in, *controllers], moment)
        self.stopped = set()
        """Controllers that are not running just now."""
        self.observers = []
        """Called after every commit."""
        self._arrivals = {}
        """Every controller's queued keys, oldest first."""
        self._claims = Counter()
        for number in range(1, nodes + 1):
            self.add_node(f"node-{number}", **node_options)

    # What operators do

    def request(self, decide):
        """Commit what the API would, and settle."""
        decision = Decision()
        result = decide(decision)
        self.commit(API, decision.changes)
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
            lambda d: node_rules.set_availability(stored, wanted, d, self.moment, deadline)
        )

    def drain(self, name, deadline=None):
        self.set_availability(name, "draining", deadline)

    def delete_node(self, name):
        self.fleet.silent_since.setdefault(name, self.now)
        self.request(lambda d: node_rules.remove_node(self.view.get(Node, name), d, self.moment))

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
            features=made.status.features,
        )
        self.fleet.sessions[name] = Session("session", name, "nonce", f"key-{name}", info)
        self._wake_node(name)

    def cut_off(self, name):
        """The node is marked down. Its tasks run on."""
        self.fleet.silent_since.setdefault(name, self.now)
        self._wake_node(name)

    def reconnect(self, name):
        self.fleet.silent_since.pop(name, None)
        self._wake_node(name)

    def report(self, task, report):
        self.fleet.sessions[task.node].reports[task.metadata.uid] = report
        self._wake_node(task.node)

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
            self.wake("deployment-watcher", [news.metadata.key])
            self.settle()

    def resume(self, name):
        """Start a stopped controller again. Like a new leader, it begins with a full pass."""
        self.stopped.discard(name)
        self.moment = replace(self.moment, term_began=self.now)
        self.wake(name, self.controllers[name].keys(self.view))
        self.settle()

    # What can be seen

    @property
    def now(self):
        return self.moment.now

    @now.setter
    def now(self, now):
        self.moment = Moment(now, self.random, self.moment.term_began)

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
            if not (self._arrivals or self.advance(self.now)):
                self._check_converged()
                return
            name, key = self.random.choice(list(islice(self._arrivals, 8)))
            del self._arrivals[name, key]
            if name in self.stopped:
                del self.queues[name][key]
            else:
                self.now += timedelta(microseconds=1)
                self.step(name, key)
        raise AssertionError("the controllers never stop writing")

    def wake(self, name, keys):
        for key in keys:
            self._arrivals[name, key] = self.queues[name][key] = None

    def _wake_node(self, node_name):
        self.wake("dispatcher", [node_name])
        self.settle()

    def _tick(self, end):
        if fired := self.advance(end):
            self.settle()
        return fired

    # Checks

    def _check_converged(self):
        for name, controller in self.controllers.items():
            for key in set(controller.keys(self.view)) if name not in self.stopped else ():
                changes = self.decide(name, key).changes
                assert not changes, f"{name} was not woken for {key}: {changes[0].new}"

    def write(self, writer, change):
        _check_write(writer, *change)
        stored = self.view.get(type(change.obj), change.obj.metadata.key)
        assert stored is change.old, "two writes to one object were not chained"
        super().write(writer, change)
        self._claims.subtract(claims_of(change.old))
        self._claims.update(claims_of(change.new))

    def commit(self, writer, changes):
        super().commit(writer, changes)
        for _, new in changes:
            assert all(self._claims[claim] == 1 for claim in claims_of(new)), new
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


@pytest.fixture
def world():
    return World()
