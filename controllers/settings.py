"""Settings of a controller process."""

from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, Field

from ..bus.settings import ControlPlaneSettings
from ..schemas.units import Duration


def _at_least_a_second(duration: timedelta) -> timedelta:
    if duration < timedelta(seconds=1):
        raise ValueError("must be at least 1s")
    return duration


Timeout = Annotated[Duration, AfterValidator(_at_least_a_second)]


class ControllerSettings(ControlPlaneSettings):
    metrics_listen: str | None = None
    """HOST:PORT for /metrics, /healthz and /readyz."""
    lease: Timeout = timedelta(seconds=6)
    """How long a leader that has died keeps a standby waiting."""
    node_timeout: Timeout = timedelta(seconds=15)
    """How long a node may be silent before it is down."""
    orphan_after: Timeout = timedelta(hours=24)
    """How long a task stays lost before Covey stops waiting for news of it."""
    task_history: Annotated[int, Field(ge=0, le=1000)] = 5
    """How many finished tasks are kept per slot."""
