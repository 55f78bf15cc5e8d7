"""Turns the Engine's description of a container into an `Observation`."""

import re
from dataclasses import replace
from datetime import datetime

from covey.agent.drivers.base import End, Observation, Unstartable
from covey.agent.drivers.docker.engine.api import Json
from covey.agent.drivers.shared.commands import describe_failure, last_line
from covey.schemas.objects.task import Cause

_NOT_EXECUTED = re.compile(
    r"(?:\[FATAL tini \(\d+\)\] exec|covey-gate: failed to execute|/covey/gate/env:)"
    r" ['\u2018]?(.*?)['\u2019]?(?: failed)?: ([^:]*)"
)
"""What the Engine's init, the gate's `flock` and its `env` say."""
_NODE_FAULT = re.compile(
    "no space left on device|disk quota exceeded|input/output error|too many open files"
    "|no available IPv4 addresses|exchange full",
    re.IGNORECASE,
)


def while_running(seen: Observation, state: Json, *, at_gate: bool = False) -> Observation:
    health: Json = state.get("Health") or {}
    unhealthy = seen.unhealthy
    if health.get("Status") == "unhealthy" and not unhealthy:
        results: list[Json] = health.get("Log") or [{}]
        code, output = results[-1].get("ExitCode", 1), results[-1].get("Output", "")
        # A negative code is the Engine's own, such as for a timeout.
        unhealthy = describe_failure(code, output) if code > 0 else last_line(output) or "failed"
    healthy = health["Status"] == "healthy" if health else None
    pid, preparing = (None, "joining the network") if at_gate else (state["Pid"], None)
    return replace(seen, pid=pid, preparing=preparing, healthy=healthy, unhealthy=unhealthy)


def after_exit(seen: Observation, state: Json, stderr: str, *, out_of_memory: bool) -> Observation:
    code, end, cause = state["ExitCode"], seen.end or End.EXITED, None
    if end is End.UNSTARTABLE:  # It was killed at its gate.
        return unstartable(seen.reason, seen.cause)
    ran = datetime.fromisoformat(state["FinishedAt"]) - datetime.fromisoformat(state["StartedAt"])
    reason = f"exited with code {code}"
    if end is End.EXITED and code and (out_of_memory or state["OOMKilled"]):
        cause, reason = Cause.OUT_OF_MEMORY, "killed for running out of memory"
    elif end is End.EXITED and code and (missing := _NOT_EXECUTED.fullmatch(stderr)):
        return unstartable(f"cannot run {missing[1]}: {missing[2]}")
    return replace(
        seen,
        end=end,
        gone=True,
        preparing=None,
        exit_code=code,
        reason=reason,
        cause=cause,
        lasted=max(ran.total_seconds(), 0),
    )


def vanished(seen: Observation) -> Observation:
    """Return the final state of a container that was removed, or can no longer start."""
    return replace(seen, end=seen.end or End.ORPHANED, gone=True, preparing=None)


def unstartable(reason: str, cause: Cause | None = None) -> Observation:
    return Observation(end=End.UNSTARTABLE, gone=True, reason=reason, cause=cause)


def cause_of(error: Exception) -> Cause | None:
    """Classify an error. The Engine reports a full disk and the like only as text."""
    if _NODE_FAULT.search(str(error)):
        return Cause.NODE
    return error.cause if isinstance(error, Unstartable) else None
