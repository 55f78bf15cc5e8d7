"""How a task ended, and whether and when its restart policy replaces it."""

from dataclasses import replace
from datetime import datetime, timedelta

from covey.schemas import Task, TaskState
from covey.schemas.manifest.models.policies import RestartPolicy
from covey.schemas.objects.task import Cause, Restarts, time_of

_SHORTEST_STABLE_RUN = timedelta(seconds=10)
_NODES_REMEMBERED = 5
_QUICK_RETRIES = 3


def ended_by_itself(task: Task) -> bool:
    """Whether the end is the service's own doing, unlike a stop or a fault of its node."""
    status = task.status
    by_itself = status.state is TaskState.FAILED or status.state is TaskState.COMPLETED
    return by_itself and not failed_by_its_node(task)


def failed_by_its_node(task: Task) -> bool:
    return task.status.cause is Cause.PORT_TAKEN or task.status.cause is Cause.NODE


def how_it_ended(task: Task) -> str:
    return task.status.reason or str(task.status.state)


def stable_run(policy: RestartPolicy) -> timedelta:
    """How long a task must stay ready to end its slot's streak of failures."""
    return max(_SHORTEST_STABLE_RUN, policy.max_delay)


def next_restart(task: Task, policy: RestartPolicy) -> tuple[Restarts | None, timedelta] | None:
    """The replacement's record and its delay, or None if the policy gives up."""
    record = task.spec.restarts or Restarts()
    blameless = failed_by_its_node(task)
    if not (blameless or ended_by_itself(task)):
        return task.spec.restarts, timedelta()
    if not blameless and not _allowed(task, policy):
        return None
    recent = record.recent
    if policy.window and policy.attempts and not blameless:
        recent = (*_in_window(task, policy.window), _ended_at(task))
    ready_at, unready_at = task.status.ready_at, task.status.unready_at
    stable = ready_at and unready_at and unready_at - ready_at >= stable_run(policy)
    streak = 0 if stable else record.streak
    failed_on = () if stable else (*(n for n in record.failed_on if n != task.node), task.node)
    restarts = Restarts(
        attempts=record.attempts + (not blameless),
        recent=recent,
        streak=streak + 1,
        failed_on=tuple(node for node in failed_on if node)[-_NODES_REMEMBERED:],
        last_failure=f"{how_it_ended(task)} (on {task.node})",
    )
    if blameless and streak < _QUICK_RETRIES:
        return restarts, timedelta()
    seconds = policy.delay.total_seconds() * 2 ** min(streak, 40)
    return restarts, timedelta(seconds=min(seconds, policy.max_delay.total_seconds()))


def next_try(task: Task, policy: RestartPolicy) -> tuple[Restarts | None, timedelta]:
    """For a slot's second task. The slot is still served, so there is only the back-off."""
    restart = next_restart(task, replace(policy, when="always", attempts=None))
    assert restart is not None
    return restart


def attempts_spent(task: Task, policy: RestartPolicy) -> int:
    """How many restarts of its slot counted towards `attempts` when the task ended."""
    if policy.window:
        return len(_in_window(task, policy.window))
    return task.spec.restarts.attempts if task.spec.restarts else 0


def _in_window(task: Task, window: timedelta) -> list[datetime]:
    """The window ends with the task, so the answer does not depend on when it is asked."""
    recent = task.spec.restarts and task.spec.restarts.recent
    return [at for at in recent or () if _ended_at(task) - at < window]


def _ended_at(task: Task) -> datetime:
    return task.status.finished_at or time_of(task.spec.epoch)


def _allowed(task: Task, policy: RestartPolicy) -> bool:
    if policy.attempts is not None and attempts_spent(task, policy) >= policy.attempts:
        return False
    failed = task.status.state is TaskState.FAILED
    return policy.when == "always" or (policy.when == "on-failure" and failed)
