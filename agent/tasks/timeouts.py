"""When a task runs out of time. Times are on the monotonic clock, and there is no I/O.

The agent stops a task at its deadline. In case the agent is dead by then, each program also has a
lease that ends a little later, which the runner or the watchdog enforces.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from covey.agent.drivers.base import End, Observation
from covey.agent.tasks import lifecycle
from covey.agent.tasks.lifecycle import Observations
from covey.agent.tasks.task_record import ProgramName, StopReason, TaskRecord

LEASE_MARGIN = 5.0
"""Seconds from a deadline to the end of its lease. They also cover a container's slow start."""


class Deadline(NamedTuple):
    at: float
    timeout: timedelta


def deadline(record: TaskRecord, seen: Observations, start: float = math.inf) -> Deadline | None:
    """Return when the task must stop. What has not started is taken to do so at `start`."""
    name = lifecycle.current_program(record, seen)
    if seen[name].end if name in seen else record.launched:
        return None
    due = _earliest(record, seen, name, start)
    return due if due and due.at < math.inf else None


def enforced(record: TaskRecord, seen: Observations, now: float) -> TaskRecord:
    """Return the record, which is stopping if the task has run out of time."""
    name, fences = lifecycle.current_program(record, seen), record.config and record.config.lease
    lapsed = name in seen and seen[name].end is End.FENCED and not fences
    due = _earliest(record, seen, name, now) if lapsed else deadline(record, seen)
    if due and (lapsed or now >= due.at):
        return replace(lifecycle.stopping(record, StopReason.TIMEOUT), timeout=due.timeout)
    return record


def lease_time(
    record: TaskRecord, seen: Observations, name: ProgramName, now: float
) -> float | None:
    """Return the seconds that a program's lease should last from now, if it needs one for this.

    A `fence` task needs none, since it does not outlast its agent.
    """
    config, due = record.config, deadline(record, seen, now)
    if not (config and due) or config.lease:
        return None
    stops_last = name in config.template.sidecars
    grace = config.template.stop.grace.total_seconds() if stops_last else 0
    return due.at - now + LEASE_MARGIN + grace


def _earliest(
    record: TaskRecord, seen: Observations, name: ProgramName, start: float
) -> Deadline | None:
    """The earlier of a run's deadline and the current init step's."""

    def after(timeout: timedelta | None, programs: Iterable[Observation]) -> Deadline | None:
        # A container can end before its pid is seen.
        starts = (each.started for each in programs if each.pid or each.exit_code is not None)
        first = min(starts, default=start)
        return Deadline(first + timeout.total_seconds(), timeout) if timeout else None

    if record.stop_reason or record.final:
        return None
    ticket, step = record.ticket, record.init_steps.get(name or "")
    of_run = ticket and after(ticket.timeout, seen.values())
    of_step = step and after(step.timeout, [seen[name]] if name in seen else [])
    return min(filter(None, (of_run, of_step)), default=None)
