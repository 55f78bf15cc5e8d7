"""What follows a task that ended while it was wanted."""

from datetime import timedelta

from ...schemas import Task, TaskState
from ...schemas.manifest import RestartPolicy
from ...schemas.task import Cause, Restarts
from ..rules.readiness import ended_by_itself, how_it_ended, stayed_ready

_SHORTEST_STABLE_RUN = timedelta(seconds=10)
_NODES_REMEMBERED = 5
_FREE_PORT_RETRIES = 3


def next_restart(task: Task, policy: RestartPolicy) -> tuple[Restarts | None, timedelta] | None:
    """The replacement's record and its delay, or None if the policy gives up."""
    record = task.spec.restarts or Restarts()
    port_taken = task.status.cause is Cause.PORT_TAKEN
    if not (port_taken or ended_by_itself(task)):
        return task.spec.restarts, timedelta()
    if not port_taken and not _allowed(task, policy, record.attempts):
        return None
    stable = stayed_ready(task, max(_SHORTEST_STABLE_RUN, policy.max_delay))
    streak = 0 if stable else record.streak
    failed_on = () if stable else (*(n for n in record.failed_on if n != task.node), task.node)
    restarts = Restarts(
        attempts=record.attempts + (not port_taken),
        streak=streak + 1,
        failed_on=tuple(node for node in failed_on if node)[-_NODES_REMEMBERED:],
        last_failure=f"{how_it_ended(task)} (on {task.node})",
    )
    if port_taken and streak < _FREE_PORT_RETRIES:
        return restarts, timedelta()
    seconds = policy.delay.total_seconds() * 2 ** min(streak, 40)
    return restarts, timedelta(seconds=min(seconds, policy.max_delay.total_seconds()))


def _allowed(task: Task, policy: RestartPolicy, spent: int) -> bool:
    if policy.attempts is not None and spent >= policy.attempts:
        return False
    failed = task.status.state is TaskState.FAILED
    return policy.when == "always" or (policy.when == "on-failure" and failed)
