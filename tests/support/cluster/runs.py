"""Work for a run that counts its own starts, outside Covey, and ends when the test lets it."""

import asyncio
import fcntl
import json
from contextlib import ExitStack, aclosing, closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from covey.bus.cache.cache import Cache
from covey.bus.errors import Conflict
from covey.controllers.runtime.decision import Decision
from covey.schemas import Job
from tests.support.backup.store import Unannounced
from tests.support.waiting import eventually

KINDS = ("manual", "firing", "hook")
"""The ways in which a run comes to be: from the API, `cron` and the deployment watcher."""


class Gate:
    """`script` waits, at no cost, until the gate is opened."""

    def __init__(self, path):
        self.script = f"flock -s {path} true"
        self._file = path.open("w")
        self.shut()

    def shut(self):
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def open(self):
        fcntl.flock(self._file, fcntl.LOCK_UN)

    def close(self):
        self._file.close()


def manifest(kind, name, **spec):
    document = {"apiVersion": "covey/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
    return json.dumps(document)


def fired_ago(minutes):
    """A schedule whose last firing was that long ago, and whose next is tomorrow."""
    at = datetime.now(UTC) - timedelta(minutes=minutes)
    return {"cron": f"{at.minute} {at.hour} * * *"}


def backdate(redis_url, job, minutes=30):
    """Make it as if the job's schedule had been set that long ago, so no firing is waited for."""

    async def store():
        async with aclosing(Unannounced(redis_url, timeout=60)) as opened:
            cache = Cache(opened, [Job])
            await cache.catch_up()
            stored, decision = cache.view.get(Job, f"default/{job}"), Decision()
            since = stored.control.since - timedelta(minutes=minutes)
            decision.update(stored, control=replace(stored.control, since=since))
            try:
                return await opened.commit(cache.prepare("api", decision.changes, decision.guards))
            except Conflict:
                return None

    eventually(lambda: asyncio.run(store()))


class Work:
    """A job, or a service with a hook. It prints `begun`, waits at `gate`, and prints `done`."""

    def __init__(self, cluster, directory, name, kind="manual", *, code=0, init=None, **spec):
        """`init` is an init step's script, and `spec` adds to the manifest's."""
        self.cluster, self.name, self.kind, self.code = cluster, name, kind, code
        self.gate = Gate(directory / f"{name}.gate")
        self._starts, self._init, self._spec = directory / f"{name}.starts", init, spec
        self._starts.touch()

    def __repr__(self):
        return self.name

    def close(self):
        self.gate.close()

    # Making it happen

    def manifest(self, **changes):
        note = f"echo $COVEY_SLOT $COVEY_NODE $$ >> {self._starts}"
        script = f"{note}; echo begun; {self.gate.script}; echo done; exit {self.code}"
        command, spec = ["sh", "-c", script], self._spec | changes
        init = {"init": [{"command": ["sh", "-c", self._init]}]} if self._init else {}
        if self.kind == "hook":
            update = {"minHealthy": "0s", "before": {"command": command}}
            task = {"command": ["sleep", "600"], **init}
            return manifest("Service", self.name, task=task, update=update, **spec)
        when = {"schedule": fired_ago(10)} if self.kind == "firing" else {"trigger": "manual"}
        return manifest("Job", self.name, task={"command": command, **init}, **when | spec)

    def define(self, **changes):
        """For a hook, this also asks for its run."""
        self.cluster.covey("apply", "--detach", "-f", "-", input=self.manifest(**changes))

    def ask(self):
        """Cause its run. A job must have been defined."""
        if self.kind == "hook":
            self.define()
        elif self.kind == "firing":
            backdate(self.cluster.info["redis"], self.name)
        else:
            self.cluster.covey("run", self.name, "--detach")

    def start(self):
        """Returns once its program runs."""
        if self.kind != "hook":
            self.define()
        self.ask()
        eventually(self.starts, 60)
        return self

    # What really happened

    def starts(self):
        """The slot, the node and the pid of each start of its program."""
        return [line.split() for line in self._starts.read_text().splitlines()]

    # What Covey says

    def runs(self):
        return self._list("runs")

    def tasks(self):
        return self._list("tasks")

    def states(self):
        return sorted(run["status"]["state"] for run in self.runs())

    def wait_for(self, *states):
        """Until its runs are in these states, in any order."""
        try:
            eventually(lambda: self.states() == sorted(states), 60)
        except AssertionError:
            found = [run["status"] for run in self.runs()]
            raise AssertionError(f"{self.name} is not {states}: {found}") from None

    def _list(self, kind):
        return eventually(lambda: self.cluster.ask(f"/v1/{kind}?job={self.name}"), 90)["items"]


@pytest.fixture
def new_work(tmp_path):
    """Makes a `Work`. Its gate is opened after the test."""
    with ExitStack() as stack:

        def make(cluster, *arguments, **options):
            return stack.enter_context(closing(Work(cluster, tmp_path, *arguments, **options)))

        yield make


def define_jobs(cluster, works):
    text = "\n".join(work.manifest() for work in works if work.kind != "hook")
    cluster.covey("apply", "--detach", "-f", "-", input=text)


def is_placed(work):
    return any(task["placement"] for task in work.tasks())


EARLY_STEPS = {
    "placed": ("dispatcher", is_placed),
    "unplaced": ("scheduler", Work.tasks),
    "pending": ("job-orchestrator", Work.runs),
    "asked": ("cron deployment-watcher", bool),
}
"""Latest first: the controllers that take a run on from a step, and how to see that it is there."""


def hold_at_early_steps(cluster, works_by_step):
    """Ask for each run, and leave it at its step by suspending controllers of a `SplitCluster`."""
    for step, (controllers, reached) in EARLY_STEPS.items():
        for name in controllers.split():
            cluster.suspend(name)
        for work in works_by_step[step]:
            work.ask()
        eventually(lambda step=step, reached=reached: all(map(reached, works_by_step[step])), 60)
