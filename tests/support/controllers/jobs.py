"""A world with jobs. A run's task runs until the test ends it."""

import pytest

from covey.api.apply.dependencies import among, in_order
from covey.controllers.domain.jobs import edits, runs
from covey.controllers.domain.jobs.indexes import RunsByJob, TasksByRun
from covey.controllers.domain.rollouts import start
from covey.controllers.domain.template_specs import template_spec
from covey.schemas import Job, JobManifest, Run, Service
from covey.schemas.api.jobs import RunRequest
from covey.schemas.manifest.reader.documents import check_manifests
from tests.support.controllers.world import World


def job(name="seed", **spec):
    spec = spec if "from" in spec else {"task": {"command": ["work"]}} | spec
    document = {"apiVersion": "covey/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}
    return check_manifests([document])[0]


def runs_of(world, name):
    return sorted(world.view.index(RunsByJob)[f"default/{name}"].values(), key=lambda r: r.order)


def tasks_of(world, run):
    tasks = world.view.index(TasksByRun)[run.metadata.uid].values()
    return sorted(tasks, key=lambda task: (task.slot, task.spec.epoch))


def working(world, name):
    """The tasks of that job's or service's runs that are running."""
    tasks = (task for run in runs_of(world, name) for task in tasks_of(world, run))
    return [task for task in tasks if task.status.state == "running"]


def finish(world, name, code=0):
    tasks = working(world, name)
    assert tasks, f"{name} has no task running"
    for task in tasks:
        world.exit(task, code)


def apply_together(view, manifests, decision, moment):
    """In one commit, as the API does."""
    busy = set()
    for manifest in map(manifests.__getitem__, in_order(view, manifests)):
        before, awaits = len(decision.changes), among(manifest, busy)
        if isinstance(manifest, JobManifest):
            edits.apply(view, manifest, decision, moment, awaits)
        else:
            start.apply(view, manifest, decision, moment, awaits=awaits)
        if len(decision.changes) > before:
            busy.add(manifest.metadata.key)


class JobWorld(World):
    def apply_all(self, *manifests):
        self.request(lambda decision: apply_together(self.view, manifests, decision, self.moment))

    def apply_job(self, name="seed", **spec):
        return self.request(lambda d: edits.apply(self.view, job(name, **spec), d, self.moment))

    def start(self, name="seed", **request):
        owner = self.job(name) or self.view.get(Service, f"default/{name}")
        run = self.request(lambda d: runs.start(owner, RunRequest(**request), d, self.moment))
        return self.fresh(run)

    def cancel(self, run):
        self.request(lambda d: runs.cancel(self.fresh(run), "ada", d))

    def retry(self, run):
        return self.request(lambda d: runs.retry(self.view, self.fresh(run), d, self.moment))

    def pause(self, paused, name="seed"):
        self.request(lambda d: edits.set_paused(self.job(name), paused, d, self.moment))

    def job(self, name="seed"):
        return self.view.get(Job, f"default/{name}")

    def fresh(self, run):
        return self.view.get(Run, run.metadata.key)

    def runs(self, name="seed"):
        return runs_of(self, name)

    def last(self, name="seed"):
        return self.runs(name)[-1].status

    def states(self, name="seed"):
        return [run.status.state for run in self.runs(name)]

    def working(self, name="seed"):
        return working(self, name)

    def finish(self, name="seed", code=0):
        finish(self, name, code)

    def template(self, task):
        return template_spec(self.view, task).task


@pytest.fixture
def world():
    return JobWorld()
