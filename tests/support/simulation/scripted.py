"""The simulation's region, with faults that a test chooses and none left to chance."""

import pytest

from covey.controllers.dispatcher import session_manager
from covey.controllers.domain.endpoints import endpoints_of
from covey.controllers.domain.jobs import edits
from covey.controllers.domain.rollouts import start
from covey.schemas import Node, Run, Service, Task
from tests.support.controllers.jobs import job
from tests.support.objects import manifest
from tests.support.simulation.clock import Clock
from tests.support.simulation.dispatcher import FakeChannel
from tests.support.simulation.region import Region


class ScriptedRegion(Region):
    """The simulation's checks apply, so a second copy of a fenced task fails the test."""

    def __init__(self, clock, channel, nodes):
        super().__init__("east", clock, channel, {}, nodes)
        self.run = clock.run
        self.run(40)

    def apply(self, name="web", **spec):
        spec["task"] = {"ports": {"http": {}}, "stop": {"grace": "2s"}} | spec.get("task", {})
        spec = {"endpoints": {"web": {"port": "http"}}, "update": {"minHealthy": "0s"}} | spec
        wanted = manifest(name, **spec)
        self.request("apply", lambda view, *rest: start.apply(view, wanted, *rest))
        self.run(1)

    def apply_job(self, command, **spec):
        wanted = job("batch", task={"command": command.split()}, **spec)
        self.request("apply", lambda view, *rest: edits.apply(view, wanted, *rest))
        self.run(1)

    def runs(self):
        return sorted(self.view.all(Run).values(), key=lambda run: run.order)

    def rewind_to(self, place):
        """Keep that many entries of the log."""
        self.rewind(len(self.store.log) - place)

    def freeze(self, name, seconds):
        self.leader(name).frozen_until = self.clock.time + seconds

    def fence(self, after, name="web", **spec):
        self.apply(name, disconnect={"policy": "fence", "after": after}, **spec)

    def cut(self, *names):
        for name in names or self.machines:
            self.machines[name].cut_off = True

    def heal(self, *names):
        for name in names or self.machines:
            self.machines[name].cut_off = False

    def new_dispatcher(self):
        self.crash(self.leader("dispatcher"))

    def node(self, name):
        return self.view.get(Node, name).status

    def service(self, name="web"):
        return self.view.get(Service, f"default/{name}")

    def tasks(self):
        return [task for task in self.view.all(Task).values() if not task.finished]

    def alive(self, *machines):
        """The names of the tasks that really run."""
        runs = (run for each in machines or self.machines.values() for run in each.runs.values())
        return sorted(run.assignment.name for run in runs if run.alive)

    def listed(self):
        [endpoints] = endpoints_of(self.view, self.service())
        return sorted(address.task for address in endpoints.addresses)


@pytest.fixture
def start_region(monkeypatch):
    def start(nodes, seed=0):
        clock, channel = Clock(seed), FakeChannel()
        monkeypatch.setattr(session_manager, "Channel", lambda *keys: channel)
        return ScriptedRegion(clock, channel, nodes)

    return start
