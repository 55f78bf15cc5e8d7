"""A deployment's states, and every way from one to another."""

from dataclasses import replace
from datetime import datetime
from enum import Enum, auto
from typing import Any

from covey.schemas import DeploymentState as State
from covey.schemas.objects.deployment import DeploymentStatus


class Event(Enum):
    START = auto()
    """Its turn has come."""
    FINISH = auto()
    """Every slot has proved itself, and nothing else is to be waited for."""
    FINISH_HERE = auto()
    """Every slot has proved itself, but other regions may yet fail."""
    FAIL = auto()
    CANCEL = auto()
    """It was aborted or superseded, or its service was deleted."""


TRANSITIONS = {
    (State.PENDING, Event.START): State.RUNNING,
    (State.PENDING, Event.FAIL): State.FAILED,
    (State.PENDING, Event.CANCEL): State.CANCELLED,
    (State.RUNNING, Event.FINISH): State.SUCCESSFUL,
    (State.RUNNING, Event.FINISH_HERE): State.BLOCKED,
    (State.RUNNING, Event.FAIL): State.FAILED,
    (State.RUNNING, Event.CANCEL): State.CANCELLED,
    (State.BLOCKED, Event.FINISH): State.SUCCESSFUL,
    (State.BLOCKED, Event.FAIL): State.FAILED,
    (State.BLOCKED, Event.CANCEL): State.CANCELLED,
}


def after(
    status: DeploymentStatus, event: Event, now: datetime, reason: str = "", **details: Any
) -> DeploymentStatus:
    """The status that follows. A way that is not in the table is a KeyError."""
    state = TRANSITIONS[status.state, event]
    return replace(
        status,
        state=state,
        reason=reason,
        awaiting_promotion=False,
        awaiting_promotion_of=None,
        awaiting_node=False,
        progress_at=now,
        finished_at=now if state.finished else None,
        **details,
    )
