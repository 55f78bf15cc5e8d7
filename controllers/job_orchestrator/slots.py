"""A run's slots: starting their tasks, retrying them, and recording how each slot ended.

A slot's outcome enters the run in the commit that retires its task, so collecting tasks changes
nothing.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from typing import Any

from covey.bus.cache.view import View
from covey.controllers.domain.indexes import grouping
from covey.controllers.domain.jobs.doubt import doubt_about
from covey.controllers.domain.jobs.indexes import TasksByRun
from covey.controllers.domain.jobs.outcomes import outcomes_of
from covey.controllers.domain.restarts import ended_by_itself, how_it_ended, next_try
from covey.controllers.domain.template_specs import is_fenced, template_spec
from covey.controllers.orchestration.service_slot import node_went_down
from covey.controllers.orchestration.slot import SlotEditor
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Desired, Mode, NodeState, Run, RunState, Task, TaskState
from covey.schemas.manifest.constraints import unmet_constraint
from covey.schemas.manifest.models.policies import RestartPolicy
from covey.schemas.objects.run import RunStatus, SlotFailure
from covey.schemas.objects.task import Attempt, Cause, Slot

FREE_TRIES = 3
"""For failures before anything has started."""
_FAILURES_SHOWN = 10
_MOST_UNPLACED = 1000
"""Numbered slots are alike, so more tasks that wait for a node would only cost time and space."""
_BACK_OFF = RestartPolicy()
_QUICK_BACK_OFF = RestartPolicy(delay=timedelta(milliseconds=50))
_CERTAINTY = [RunState.CANCELLED, RunState.UNKNOWN, RunState.FAILED, RunState.SUCCEEDED]
"""A slot's outcome is corrected to one further right."""

OpenTasks = grouping(
    Task,
    lambda task: (
        task.metadata.owner_uid
        if (attempt := task.spec.attempt) and (task.wanted or attempt.cut_short)
        else None
    ),
)
"""By the run's uid, the tasks that can still decide a slot's outcome."""


def _attempt(task: Task) -> Attempt:
    assert task.spec.attempt
    return task.spec.attempt


def fits(run: Run, slot: Slot) -> bool:
    """False for a recovered task's slot, if the store has lost a change of the job's mode."""
    return isinstance(slot, int) == (run.spec.template.mode is Mode.REPLICATED)


class Slots:
    """One decision about a run's slots. Its attributes show them as they will be after it."""

    def __init__(
        self, view: View, run: Run, status: RunStatus, decision: Decision, moment: Moment
    ) -> None:
        self._view, self._run, self._status = view, run, status
        self._decision, self._moment = decision, moment
        self.tasks = list(view.index(OpenTasks)[run.metadata.uid].values())
        self.outcomes = outcomes_of(replace(run, status=status))
        self.failures = {failure.slot: failure for failure in status.failures}
        self.occupied: dict[Slot, Task | None] = {}
        """The slots that have a wanted task. None stands for one that is being created."""
        self.stopping = False
        """A retired task has yet to end, and is worth waiting for."""
        self.changed = False

    @property
    def all(self) -> Sequence[Slot]:
        """Recovered tasks can add some, if the store has lost an edit of the job."""
        template = self._run.spec.template
        seen = {*self.outcomes, *(slot for slot in self.occupied if fits(self._run, slot))}
        if template.mode is Mode.REPLICATED:
            return range(1, max([template.count or 1, *map(int, seen)]) + 1)
        nodes = self._status.nodes or self._run.spec.nodes  # A retry knows them before it begins.
        return sorted({*nodes, *seen})

    def settle(self) -> None:
        """Follow what has become of the tasks."""
        wanted: dict[Slot, list[Task]] = {}
        for task in sorted(self.tasks, key=lambda t: (t.spec.node or "", t.slot, t.spec.epoch)):
            if task.wanted:
                wanted.setdefault(task.slot, []).append(task)
            else:
                self._follow_retired(task)
        for slot, tasks in wanted.items():
            self.occupied[slot] = main = max(tasks, key=_precedence)
            if self._decision.full:
                continue
            known = self.outcomes.get(slot)
            # A recovered task may be the retry of the one that failed.
            if known is RunState.SUCCEEDED or (
                known is RunState.FAILED and not _attempt(main).recovered
            ):
                main = None
                del self.occupied[slot]
            for spare in (task for task in tasks if task is not main):
                self._retire(spare, "another task has done its work", "replaced")
            if main:
                self._follow(main)

    def fill(self) -> None:
        """Give tasks to the slots that have had none, as far as `parallelism` allows."""
        version, limit = self._status.version, self._run.spec.template.parallelism
        # A slot's earlier tasks are judged by the version, which must be stored first.
        just_begun = version != self._run.status.version
        if not version or (just_begun and self._view.index(TasksByRun)[self._run.metadata.uid]):
            return
        free = (t for t in self.occupied.values() if t and t.spec.desired is Desired.RUNNING)
        room = _MOST_UNPLACED - sum(not (task.placement or task.spec.node) for task in free)
        for slot in islice(self.vacant(), max(room, 0)):
            if self._decision.full or (limit and len(self.occupied) >= limit):
                return
            self._editor(slot).start(version, attempt=Attempt(job=self._run.spec.job))
            self.occupied[slot] = None

    def vacant(self) -> Iterable[Slot]:
        return (s for s in self.all if s not in self.outcomes and s not in self.occupied)

    def record(self, slot: Slot, state: RunState, task: Task | None = None, why: str = "") -> None:
        if not fits(self._run, slot):
            return
        known = self.outcomes.get(slot)
        if known and _CERTAINTY.index(state) <= _CERTAINTY.index(known):
            return
        self.outcomes[slot], self.changed = state, True
        self.failures.pop(slot, None)
        alike = (failure.state is state for failure in self.failures.values())
        if why and state.bad and sum(alike) < _FAILURES_SHOWN:
            self.failures[slot] = SlotFailure(
                slot=slot,
                state=state,
                reason=why,
                task=task.metadata.name if task and task.placement else None,
                node=task and task.node,
                exit_code=task and task.status.exit_code,
            )

    def _editor(self, slot: Slot) -> SlotEditor:
        return SlotEditor(self._view, self._run, slot, self._decision, self._moment)

    def _follow(self, task: Task) -> None:
        editor, stop_as = self._editor(task.slot), self._status.stop_as
        if task.finished:
            self._follow_end(task)
        elif stop_as:
            self._give_up(task, self._status.closed_because, stop_as)
        elif task.status.lost and editor.is_replaceable(task):
            self._decision.guard(task, "status")  # A node that is back in time keeps its task.
            self._try_again(task, node_went_down(task), RunState.UNKNOWN)
        elif because := self._why_node_is_gone(editor, task):
            self._decision.guard(task, "placement")
            self._give_up(task, because, RunState.FAILED)
        elif editor.past_drain_deadline(task) and not task.status.lost:
            self._try_again(task, f"the drain of {task.node} reached its deadline", RunState.FAILED)
        else:
            editor.release(task)
            if self.outcomes.pop(task.slot, None):  # A node's receipt has brought it back.
                self.failures.pop(task.slot, None)
                self.changed = True

    def _follow_end(self, task: Task) -> None:
        attempt, status, because = _attempt(task), task.status, how_it_ended(task)
        if status.state is TaskState.COMPLETED:
            self._end(task, because, RunState.SUCCEEDED)
        elif status.unstarted and attempt.false_starts < FREE_TRIES and not self._status.closed:
            self._replace(task, because, false_starts=attempt.false_starts + 1)
        elif status.state is TaskState.ORPHANED:
            self._try_again(task, because, RunState.UNKNOWN)
        else:
            self._try_again(task, because, RunState.FAILED)

    def _give_up(self, task: Task, because: str, state: RunState) -> None:
        """End an unfinished task's slot as `state`, unless its work may have been done."""
        run, era_began = self._run, self._moment.era_began
        doubt = doubt_about(self._view, run.spec.due, era_began, task.spec.node)
        if task.status.lost:
            state, because = RunState.UNKNOWN, node_went_down(task)
        elif doubt and task.status.state.step < TaskState.STARTING.step:
            if doubt.collecting:
                return
            state, because = RunState.UNKNOWN, doubt.reason
        self._end(task, because, state)

    def _try_again(self, task: Task, because: str, otherwise: RunState) -> None:
        starts = _attempt(task).starts + 1
        # A global task has no other node to go to.
        stranded = task.spec.node is not None and not task.finished
        if starts > self._run.spec.template.retries or self._status.closed or stranded:
            self._end(task, because, otherwise)
        else:
            unsure = _attempt(task).unsure or otherwise is RunState.UNKNOWN
            self._replace(task, because, starts=starts, unsure=unsure)

    def _replace(self, task: Task, because: str, **counts: Any) -> None:
        if (version := self._run.status.version) is None:
            return  # It was recovered, and the run has yet to begin.
        hopeful = task.status.cause is Cause.PULL or not task.status.unstarted
        restarts, delay = next_try(task, _BACK_OFF if hopeful else _QUICK_BACK_OFF)
        self._retire(task, because, "replaced")
        attempt = replace(_attempt(task), recovered=False, **counts)
        editor = self._editor(task.slot)
        editor.start(version, after=task, delay=delay, restarts=restarts, attempt=attempt)
        self.occupied[task.slot] = None

    def _end(self, task: Task, because: str, state: RunState) -> None:
        if _attempt(task).unsure and not task.status.started_at and state is not RunState.UNKNOWN:
            state, because = RunState.UNKNOWN, f"{because}, and an earlier task was lost"
        self._retire(task, because, state.value)
        self.record(task.slot, state, task, because)
        del self.occupied[task.slot]

    def _retire(self, task: Task, because: str, counts_as: Any) -> None:
        attempt = replace(_attempt(task), cut_short=None if task.finished else counts_as)
        self._editor(task.slot).retire(task, because, attempt=attempt)
        self._note_stopping(task)

    def _follow_retired(self, task: Task) -> None:
        """Its node may know better: it ended by itself before the order to stop came."""
        self._note_stopping(task)
        state, counts_as = task.status.state, _attempt(task).cut_short
        if state is TaskState.COMPLETED:
            self.record(task.slot, RunState.SUCCEEDED)
        elif counts_as == "replaced":
            return
        elif ended_by_itself(task):
            self.record(task.slot, RunState.FAILED, task, how_it_ended(task))
        elif task.status.lost or state is TaskState.ORPHANED:
            if counts_as == "failed" and self.outcomes.get(task.slot) is RunState.FAILED:
                del self.outcomes[task.slot]  # The order to stop may never have reached it.
            self.record(task.slot, RunState.UNKNOWN, task, how_it_ended(task))
        elif task.finished and task.status.lost_at and self.outcomes.get(task.slot) == "unknown":
            self.record(task.slot, RunState.FAILED, task, "it was stopped when its node returned")

    def _note_stopping(self, task: Task) -> None:
        if not task.finished:
            self.stopping |= not task.status.lost or is_fenced(template_spec(self._view, task))

    def _why_node_is_gone(self, editor: SlotEditor, task: Task) -> str | None:
        """For a global task that has yet to be placed: why its node will not take it."""
        if task.placement or task.spec.node is None:
            return None
        if (node := editor.node) is None:
            return "its node was deleted before it started"
        spec = template_spec(self._view, task)
        if unmet := unmet_constraint(node, spec.placement.constraints):
            return f"its node no longer meets {unmet}"
        if node.spec.drain_by:
            return "its node was drained before it started"
        patience = spec.disconnect.after or timedelta()
        down = node.status.state is NodeState.DOWN and not node.status.presumed_up
        since = node.status.since or self._moment.now
        if down and self._decision.due(since + patience, self._moment.now):
            return "its node went down before it started"
        return None


def _precedence(task: Task) -> tuple[bool, int, bool, int]:
    """Which of a slot's wanted tasks counts. There are several only after a recovery."""
    attempt = _attempt(task)
    succeeded = task.status.state is TaskState.COMPLETED
    begun = attempt.recovered or task.status.started_at is not None
    return succeeded, attempt.starts, begun, -task.spec.epoch
