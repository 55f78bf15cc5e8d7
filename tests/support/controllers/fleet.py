"""A scheduler on a plain view, woken only through `affected`, as the runtime wakes it."""

from collections import Counter
from dataclasses import replace
from itertools import count
from random import Random

import pytest

from covey.bus.cache.view import View
from covey.controllers.runtime.decision import Moment
from covey.controllers.runtime.memory_loop import MemoryLoop
from covey.controllers.scheduler.controller import Scheduler
from covey.schemas import Desired, Metadata, Node, ServiceVersion, Task, TaskState
from covey.schemas.objects.metadata import Owner
from covey.schemas.objects.service import version_name
from covey.schemas.objects.task import Placement, TaskSpec, TaskStatus
from tests.support.objects import START, manifest, node


def owner(name, kind="Service"):
    return Owner(kind=kind, name=name, uid=f"uid-{name}" if kind == "Service" else f"{kind}-{name}")


def needing(ports=None, disk=0, **resources):
    return {"resources": resources, "disk": disk, "ports": ports or {}}


class Fleet(MemoryLoop):
    def __init__(self, seed=0):
        super().__init__(View(Scheduler.watches), [Scheduler()], Moment(START, Random(seed)))
        self._epochs = count(1)

    @property
    def scheduler(self):
        return self.controllers[Scheduler.name]

    @property
    def woken(self):
        return self.queues[Scheduler.name]

    def restart(self):
        """Start again from the stored objects alone."""
        view = View(Scheduler.watches)
        for kind in Scheduler.watches:
            for key, obj in self.view.all(kind).items():
                view.put(kind, key, obj)
        super().__init__(view, [Scheduler()], self.moment)
        self.wake(Scheduler.name, self.scheduler.keys(self.view))

    def put(self, obj):
        self.notify(self.view.put(type(obj), obj.metadata.key, obj))
        return obj

    def delete(self, obj):
        self.notify(self.view.put(type(obj), obj.metadata.key, None))

    def latest(self, obj):
        return self.view.get(type(obj), obj.metadata.key)

    def edit(self, obj, part, **fields):
        obj = self.latest(obj)
        return self.put(replace(obj, **{part: replace(getattr(obj, part), **fields)}))

    def node(self, name, **shape):
        return self.put(node(name, **shape))

    def nodes(self, how_many, **shape):
        return [self.node(f"node-{n}", **shape) for n in range(1, how_many + 1)]

    def version(self, service="web", number=1, kind="Service", **spec):
        name = version_name(service, owner(service, kind).uid, number)
        metadata = Metadata(
            name=name, namespace="default", uid=name, generation=number, owner=owner(service, kind)
        )
        return self.put(ServiceVersion(metadata=metadata, spec=manifest(service, **spec).spec))

    def task(self, service="web", kind="Service", **spec):
        epoch = next(self._epochs)
        name = f"{service}.{epoch}"
        metadata = Metadata(name=name, namespace="default", uid=name, owner=owner(service, kind))
        spec = {"version": 1, "desired": Desired.RUNNING} | spec
        return self.put(
            Task(metadata=metadata, spec=TaskSpec(service=service, epoch=epoch, **spec))
        )

    def running(self, service="web", *, on, slot=1, **held):
        """A task that was placed earlier."""
        task = self.task(service, slot=slot)
        placement = Placement(node=on, at=START, **held)
        return self.put(
            replace(task, placement=placement, status=TaskStatus(state=TaskState.RUNNING))
        )

    def deploy(self, service="web", replicas=1, **spec):
        """Create a service's tasks and return them as the scheduler leaves them."""
        self.version(service, **spec)
        tasks = [self.task(service, slot=slot) for slot in range(1, replicas + 1)]
        self.settle()
        return [self.latest(task) for task in tasks]

    def retire(self, task):
        return self.edit(task, "spec", desired=Desired.SHUTDOWN)

    def finish(self, task):
        return self.edit(task, "status", state=TaskState.STOPPED)

    def commit(self, writer, changes):
        """As in production, the indexes first follow the writes and then undo them."""
        with self.view.supposing() as suppose:
            for change in changes:
                suppose(change)
        super().commit(writer, changes)

    def settle(self):
        """Reconcile what has been woken until nothing is. Returns the writes."""
        written = []
        while self.woken:
            written += self.step(Scheduler.name, next(iter(self.woken))).changes
        return [change.new for change in written]

    def settled(self, task):
        self.settle()
        return self.latest(task)

    def holders(self, service=None):
        return [
            task
            for task in self.view.all(Task).values()
            if task.placement and not task.finished and service in (None, task.spec.service)
        ]

    def spread(self, service="web"):
        """The service's unfinished tasks on each node, in order of the nodes' names."""
        counts = Counter(task.node for task in self.holders(service))
        return [counts[name] for name in sorted(self.view.all(Node))]


@pytest.fixture
def fleet():
    return Fleet()
