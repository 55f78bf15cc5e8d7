"""What runs promise, judged by what the machines really started and how that really ended."""

from dataclasses import dataclass

from covey.controllers.domain.jobs.outcomes import outcomes_of
from covey.schemas import Deployment, Node, NodeState, Run, RunState, Task, TaskState, Trigger
from tests.support.simulation.dispatcher import NODE_TIMEOUT
from tests.support.simulation.invariants import (
    ADOPTED,
    HOOK,
    ONCE,
    ORDER,
    OUTCOME,
    OVERLAP,
    require,
)


@dataclass(slots=True)
class Start:
    """One start of a run's program."""

    task: object
    """The machine's record of it."""
    node: str
    at: float
    end: TaskState | None = None
    lost: bool = False
    """The store has had its node as down, or deleted."""
    untold: bool = False

    @property
    def run(self):
        return self.task.assignment.service

    @property
    def slot(self):
        return self.task.assignment.slot or self.node

    @property
    def succeeded(self):
        return self.end is TaskState.COMPLETED

    def __str__(self):
        return f"{self.task.assignment.name} on {self.node}"


class Runs:
    """A run is known by its name, so one that the store forgot and made again is the same."""

    def __init__(self, region):
        self._region, self._clock = region, region.clock
        self.starts = []
        self._exclusive = {}
        """By the run's name, whether it must have its job to itself."""
        self._given_up = set()
        """The uids of the tasks that the store has ever retired or orphaned."""
        self._orphaned = set()
        """Those of them that it orphaned while their node was silent, which is final."""
        self._forgotten = {}
        """The nodes that a rewind took from the store, and that were not back in time; and when."""
        self._have_run, self._deleted, self._specs = set(), set(), {}

    def rewound(self):
        for name in self._region.machines.keys() - self._region.view.all(Node).keys():
            self._forgotten.setdefault(name, []).append(self._clock.time)
        self._note_lost()

    def committed(self, old, new):
        if isinstance(new or old, Node):
            rewinds = self._forgotten.get((new or old).metadata.name)
            if rewinds and not old and self._clock.time < rewinds[-1] + NODE_TIMEOUT:
                rewinds.pop()
            self._deleted |= set() if new else {old.metadata.name}
            self._note_lost()
        elif isinstance(new, Task) and new.spec.attempt:
            self._task(old, new)
        elif isinstance(new, Run):
            self._run(old, new)
        elif isinstance(new, Deployment):
            require(not (new.spec.hook and new.spec.rollback_to), HOOK, "it is a way back", new)

    def _note_lost(self):
        for start in self.starts:
            node = self._region.view.get(Node, start.node)
            down = node.status.state is NodeState.DOWN if node else start.node in self._deleted
            start.lost |= down

    def _is_forgotten(self, start):
        """The one exception: nothing can know of a start on such a node."""
        return any(start.at < at + NODE_TIMEOUT for at in self._forgotten.get(start.node, ()))

    def _in_slot(self, run, slot):
        return [start for start in self.starts if (start.run, start.slot) == (run, slot)]

    def _succeeded(self, run, slot):
        """In this run, in one that it retries, or for an apply in any run of the same work."""
        spec = self._specs[run]
        for start in self.starts:
            work = start.task.ticket.version, start.task.spec.task.command
            same = spec.trigger is Trigger.APPLY and work == (
                spec.version,
                spec.template.task.command,
            )
            if start.succeeded and start.slot == slot and (start.run == run or same):
                return True
        return spec.retry_of and self._succeeded(spec.retry_of, slot)

    def _task(self, old, task):
        if not task.wanted or task.finished:
            self._given_up.add(task.metadata.uid)
        if task.status.state is TaskState.ORPHANED and old and old.status.lost:
            self._orphaned.add(task.metadata.uid)

    def _run(self, old, run):
        spec, name = run.spec, run.metadata.name
        if not (old or spec.recovered):
            overlap = spec.template.schedule.overlap if spec.template.schedule else "allow"
            waits = spec.trigger in (Trigger.APPLY, Trigger.HOOK) or overlap != "allow"
            waits &= spec.trigger is not Trigger.ONE_OFF
            self._exclusive[name] = self._exclusive.get(name, True) and waits
        if not spec.recovered:
            self._specs[name] = spec
        done = {slot for slot, state in outcomes_of(run).items() if state is RunState.SUCCEEDED}
        for slot in done:
            require(self._succeeded(name, slot), OUTCOME, f"slot {slot} did not succeed", run)
        if run.status.state is RunState.SUCCEEDED:
            slots = spec.template.count or len(run.status.nodes)
            require(0 < slots <= len(done), OUTCOME, "not every slot succeeded", run)

    def starting(self, machine, task):
        self._require_dependencies(task)
        if not task.ticket:
            self._require_hook(task)
            self._have_run.add(task.assignment.service)
            return
        start = Start(task, machine.name, self._clock.time)
        earlier = [s for s in self._in_slot(start.run, start.slot) if not self._is_forgotten(s)]
        retries = task.ticket.retries
        # With retries, a start that a silent node keeps from a rewound store cannot be counted.
        if retries and self._region.store.rewound_era:
            earlier = [each for each in earlier if not each.lost]
        how = f"{start} follows {', '.join(map(str, earlier))}"
        require(len(earlier) <= retries, ONCE, how)
        require(not any(each.succeeded and not each.lost for each in earlier), ONCE, how)
        self._require_alone(start)
        if task.ticket.trigger is Trigger.HOOK and task.spec.task.command[-1] == "first":
            others = (each for each in self._everywhere() if each is not self)
            twice = any(s.run == start.run for each in others for s in each.starts)
            require(not twice, HOOK, f"{start} has run in another region")
        self.starts.append(start)

    def _everywhere(self):
        return [region.checks.runs for region in self._region.regions.values()]

    def _require_alone(self, start):
        for other in self.starts:
            same_job = other.task.ticket.attempt.job == start.task.ticket.attempt.job
            if same_job and other.run != start.run and not (other.end or other.lost):
                both = self._exclusive.get(start.run) and self._exclusive.get(other.run)
                require(
                    not both or self._is_forgotten(other),
                    OVERLAP,
                    f"{start} starts while {other} runs",
                )

    def _require_hook(self, task):
        """A hook has its version's variables, and each edit of a task changes `RELEASE`."""
        if hook := task.spec.update.before:
            places = self._everywhere() if hook.regions == "first" else [self]
            done = (s.task.spec.task for each in places for s in each.starts if s.succeeded)
            wanted = hook.command, task.spec.task.env["RELEASE"]
            ran = any((each.command, each.env.get("RELEASE")) == wanted for each in done)
            require(ran, HOOK, f"{task.assignment.name} starts, and {wanted} has not succeeded")

    def _require_dependencies(self, task):
        for name in task.spec.depends_on:
            require(name in self._have_run, ORDER, f"{task.assignment.name} starts before {name}")

    def ended(self, machine, task, state):
        for start in self.starts:
            if start.task is task:
                start.end = state
                if start.succeeded and task.ticket.trigger.of_a_job:
                    self._have_run.add(task.ticket.attempt.job)

    def end_lost(self, task):
        """A power cut came before the node had synced how the task ended."""
        for start in self.starts:
            start.lost |= start.task is task
            start.untold |= start.task is task

    def unassigned(self, machine, task):
        """The node is about to stop a task that is not in its set."""
        if task.ticket and task.alive and not (task.stopping or machine.removed):
            [start] = (each for each in self.starts if each.task is task)
            spare = len(self._in_slot(start.run, start.slot)) > 1 or self._is_forgotten(start)
            require(spare or task.report.uid in self._given_up, ADOPTED, f"{start} is stopped")

    def converged(self):
        for run in self._region.view.all(Run).values():
            outcomes = outcomes_of(run)
            for start in self.starts:
                if start.run == run.metadata.name and not (
                    start.untold or self._is_forgotten(start)
                ):
                    self._require_truth(run, outcomes.get(start.slot), start)

    def _require_truth(self, run, outcome, start):
        unrun = run.status.state in (RunState.SKIPPED, RunState.MISSED)
        if self._region.machines[start.node].removed and unrun:
            return
        require(not unrun, OUTCOME, f"{start} ran", run)
        if start.succeeded and outcome is not RunState.SUCCEEDED:
            mode = "replicated" if isinstance(start.slot, int) else "global"
            unheard = start.task.report.uid in self._orphaned or mode != run.spec.template.mode
            unheard |= self._region.machines[start.node].removed
            tried_again = len(self._in_slot(start.run, start.slot)) > 1
            honest = outcome in (RunState.UNKNOWN, None) or tried_again
            require(unheard and honest, OUTCOME, f"{start} succeeded", run)
