"""Operators of jobs, and of services that have hooks and dependencies."""

from covey.controllers.domain.jobs import edits, runs
from covey.controllers.domain.rollouts import actions
from covey.schemas import Job, Run
from covey.schemas.api.jobs import RunRequest
from tests.simulation.operators import Operator
from tests.support.controllers.jobs import apply_together
from tests.support.controllers.jobs import job as job_manifest
from tests.support.objects import manifest
from tests.support.simulation.firings import MINUTES_APART

_PROGRAMS = ["done"] * 4 + ["fail", "flaky", "hang", "linger", "missing"]
_SECONDS = ["0.05", "1", "3", "10", "25"]
_POLICIES = [
    {"policy": "wait", "after": "8s"},
    {"policy": "wait", "after": "50s"},
    {"policy": "replace"},
    {"policy": "fence", "after": "12s"},
]


class JobOperator(Operator):
    """It has one job, `batch`. With the theme `schedules`, that mostly has a schedule."""

    timings = ({},)

    def __init__(self, everywhere, random, theme):
        super().__init__(everywhere, random, theme)
        self._scheduled = theme == "schedules"
        self._job = {}
        for choices in self._job_edits():
            self._job |= self._pick(choices)

    def _command(self):
        return [self._pick(_PROGRAMS), self._pick(_SECONDS + ["70"] * 2 * self._scheduled)]

    def _job_edits(self):
        pick = self._pick
        task = {"command": self._command(), "stop": {"grace": "2s"}}
        task |= pick([{}, {"image": "app:1"}])
        task |= pick([{}] * 15 + [{"resources": {"memory": "8Gi"}}])  # It fits nowhere.
        schedule = {
            "cron": pick([*MINUTES_APART, "* * * * *", "* * * * *"]),
            "overlap": pick(["skip", "skip", "queue", "queue", "replace", "allow"]),
            "late": pick(["1h", "1h", "10s"]),
        }
        counts = [{"mode": "replicated", "count": count} for count in (1, 1, 2, 3)]
        return [
            [{"task": task}],
            [{"schedule": each} for each in [schedule] * 9 * self._scheduled + [None]],
            [*counts, {"mode": "global", "count": None}, {"mode": "global", "count": None}],
            [{"parallelism": each} for each in (None, None, 1, 2)],
            [{"retries": each} for each in (0, 0, 0, 1, 2)],
            [{"timeout": each} for each in (None, None, None, "5s")],
            [{"deadline": each} for each in (None, None, None, "8s", "40s")],
            [{"disconnect": each} for each in _POLICIES],
            [{"history": each} for each in (1, 10, 10)],
        ]

    def _job_manifest(self):
        return job_manifest("batch", **{name: each for name, each in self._job.items() if each})

    def begin(self, region):
        self._apply_job(region, "batch", edit=False)

    def act(self):
        choices = [self._apply_job, self._run, self._act_on_run] * 3 + [self._act_on_node] * 2
        choices += [self._delete_job, self._collect]
        choices += (
            [self._pause_or_resume, self._await_firing, self._await_firing] * 2 * self._scheduled
        )
        self._pick(choices)(self._regions["east"], "batch")

    def ask_for_work(self, region):
        if self._scheduled and self._pick(range(4)):
            if self._pick(range(3)) == 0:
                self._apply_job(region, "batch")
            self._await_firing(region, "batch")
        else:
            self._pick([self._apply_job, self._run])(region, "batch")

    def _apply_job(self, region, name, edit=True):
        if edit and self._pick(range(4)):
            choices = self._job_edits()
            self._job |= self._pick(self._pick(choices + choices[:3] * 3))
        wanted = self._job_manifest()
        region.request(f"apply {name} {self._job}", lambda v, d, m: edits.apply(v, wanted, d, m))

    def _await_firing(self, region, _):
        now = region.clock.now()
        region.clock.run(60 - now.second - now.microsecond / 1e6)

    def _ask_of_job(self, region, name, what, act):
        def decide(view, decision, moment):
            if job := view.get(Job, f"default/{name}"):
                act(job, decision, moment)

        region.request(f"{what} {name}", decide)

    def _run(self, region, name):
        request = RunRequest(command=self._pick([(), (), (), tuple(self._command())]))
        self._ask_of_job(
            region, name, f"run {request.command}", lambda j, d, m: runs.start(j, request, d, m)
        )

    def _delete_job(self, region, name):
        self._ask_of_job(region, name, "delete", lambda job, d, m: d.delete(job))
        if self._pick([True, False]):
            region.clock.run(self._pick([0.05, 3]))
            self._apply_job(region, name)

    def _pause_or_resume(self, region, name):
        def toggle(job, decision, moment):
            edits.set_paused(job, not job.control.paused, decision, moment)

        self._ask_of_job(region, name, "pause or resume", toggle)
        if self._pick([True, False]):
            self._await_firing(region, name)
            region.clock.run(5)
            self._ask_of_job(region, name, "pause or resume", toggle)

    def _act_on_run(self, region, _):
        if stored := sorted(region.view.all(Run).values(), key=lambda run: run.order):
            run = self._pick(stored[-2:])
            if run.finished and self._pick(range(4)):
                region.request(
                    f"retry {run.metadata.name}", lambda v, d, m: runs.retry(v, run, d, m)
                )
            else:
                region.request(
                    f"cancel {run.metadata.name}", lambda v, d, m: runs.cancel(run, "ops", d)
                )

    def unblock_rollouts(self, region):
        """It also pauses the schedule, since that would never be quiet."""
        super().unblock_rollouts(region)
        for job in region.view.all(Job).values():
            if job.spec.schedule:
                self._ask_of_job(
                    region,
                    job.metadata.name,
                    "pause",
                    lambda j, d, m: edits.set_paused(j, True, d, m),
                )


class HookOperator(JobOperator):
    """`web` mostly has a hook. In one region, it may depend on the service `db` and on `batch`."""

    def __init__(self, everywhere, random, theme):
        self._release = 0
        super().__init__(everywhere, random, theme)
        needs = [{}, {"db": "ready"}, {"db": "started"}, {"db": "ready", "batch": "completed"}]
        self._needs = {} if self._across else self._pick([{}, {"batch": "completed"}, *needs])
        self._specs["web"]["dependsOn"], self._hook = self._needs, self._new_hook()
        if "db" in self._needs:
            self.names.append("db")
            self._specs["db"] = self._first_spec()
            self._job["dependsOn"] = self._pick([{}, {"db": "ready"}])

    def _command(self):
        return [self._pick(["done"] * 6 + _PROGRAMS), self._pick(_SECONDS[:4])]

    def _task(self):
        self._release += 1
        program = self._pick(["run"] * 4 + ["linger", "crash"])
        task = super()._task() | {"command": [program, "1"], "resources": {}, "disk": "0"}
        return task | {"env": {"RELEASE": str(self._release)}}

    def _new_hook(self):
        pick = self._pick
        regions = pick(["each", "first"]) if self._across else None
        return {
            "command": [*self._command(), regions or "here"],
            "timeout": pick(["5s", "40s"]),
            "retries": pick([0, 0, 1]),
            "regions": regions,
        }

    def _with_update(self, spec):
        hook = self._hook if spec is self._specs["web"] else None
        spec = super()._with_update(spec)
        return spec | {"update": spec["update"] | {"before": hook}}

    def apply(self, region, name, first=False):
        if not first and name == "web" and self._pick(range(3)) == 0:
            self._hook = self._pick([self._new_hook()] * 5 + [None])
            first = self._pick([True, False])  # Perhaps nothing else changes.
        if self._across:
            super().apply(region, name, first)
            return
        specs = {each: self._specs[each] for each in self.names}
        if not first:
            self._edited(name)
        specs = {each: self._with_update(spec) for each, spec in specs.items()}
        alone = not first and self._pick([True, False])
        wanted = [
            manifest(each, **spec) for each, spec in specs.items() if each == name or not alone
        ]
        if "batch" in self._needs and not alone:
            wanted.append(self._job_manifest())
        what = f"apply {specs[name] if alone else (specs, self._job)}"
        region.request(what, lambda v, d, m: apply_together(v, wanted, d, m))

    def begin(self, region):
        self.apply(region, "web", first=True)

    def act(self):
        region = self._pick(list(self._regions.values()))
        choices = [self._run_one_off, self._act_on_run]
        choices += [self._apply_job, self._delete_job] * ("batch" in self._needs)
        choices += [self._go_again] * 3 * (not self._across)
        if self._pick(range(3)):
            Operator.act(self)
        else:
            self._pick(choices)(region, "batch")

    def ask_for_work(self, region):
        self.apply(region, "web")

    def _go_again(self, region, _):
        """Once a hook has had time to end, since these are refused until then."""
        region.clock.run(5)
        verb = self._pick(["restart", "restart", "undo"])
        self._ask(region, "web", verb, getattr(actions, verb))

    def _run_one_off(self, region, _):
        request = RunRequest(command=(*self._command(), "one-off"))
        self._ask(region, "web", "run a one-off", lambda v, s, d, m: runs.start(s, request, d, m))
