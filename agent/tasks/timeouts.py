"""When a task runs out of time. Times are on the monotonic clock, and there is no I/O.

The agent stops a task at its deadline. In case the agent is dead by then, each program also has a
lease that ends a little later, which the runner or the watchdog enforces.
"""

import math
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from covey.agent.drivers.base import End, Observation
from covey.agent.tasks.lifecycle import Observations, ProgramName, StopReason, TaskRecord, stopping

LEASE_MARGIN = 5.0
"""Seconds from a deadline to the end of its lease. They also cover a container's slow start."""


class Deadline(NamedTuple):
    at: float
    timeout: timedelta


def deadline(record: TaskRecord, seen: Observations, start: float = math.inf) -> Deadline | None:
    """Return when the task must stop. What has not started is taken to do so at `start`."""
    main, ticket = seen.get(None), record.ticket
    if record.stop_reason or record.final or (main.end if main else record.launched):
        return None
    if not (ticket and ticket.timeout):
        return None
    first = min((each.started for each in seen.values() if _has_run(each)), default=start)
    due = Deadline(first + ticket.timeout.total_seconds(), ticket.timeout)
    return due if due.at < math.inf else None


def enforced(record: TaskRecord, seen: Observations, now: float) -> TaskRecord:
    """Return the record, which is stopping if the task has run out of time."""
    if not record.config:
        return record
    main = seen.get(None)
    if main and main.end is End.FENCED and not record.config.lease:  # The agent was too late.
        due = deadline(record, {**seen, None: replace(main, end=None)}, -math.inf)
    else:
        due = deadline(record, seen)
    if due is None or (now < due.at and not (main and main.end)):
        return record
    return replace(stopping(record, StopReason.TIMEOUT), timeout=due.timeout)


def lease_time(
    record: TaskRecord, seen: Observations, name: ProgramName, now: float
) -> float | None:
    """Return the seconds that a program's lease should last from now, if it needs one for this.

    A `fence` task needs none, since it does not outlast its agent.
    """
    config, due = record.config, deadline(record, seen, now)
    if not (config and due) or config.lease:
        return None
    grace = config.template.stop.grace.total_seconds() if name else 0  # Sidecars stop last.
    return due.at - now + LEASE_MARGIN + grace


def _has_run(seen: Observation) -> bool:
    """A container can end before its pid is seen."""
    return seen.pid is not None or seen.exit_code is not None
