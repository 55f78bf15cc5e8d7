"""Settings of a controller process."""

from datetime import timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from covey.bus.settings import ControlPlaneSettings
from covey.schemas.units import Duration, Size


def _at_least(least: Any, text: str) -> AfterValidator:
    def check(value: Any) -> Any:
        if value < least:
            raise ValueError(f"must be at least {text}")
        return value

    return AfterValidator(check)


Timeout = Annotated[Duration, _at_least(timedelta(seconds=1), "1s")]


class ControllerSettings(ControlPlaneSettings):
    metrics_listen: str | None = None
    """HOST:PORT for /metrics, /healthz and /readyz."""
    lease: Timeout = timedelta(seconds=6)
    """How long a leader that has died keeps a standby waiting."""
    node_timeout: Timeout = timedelta(seconds=15)
    """How long a node may be silent before it is down."""
    orphan_after: Timeout = timedelta(hours=24)
    """How long a task stays lost before Covey stops waiting for news of it."""
    share_join_token: bool = False
    """The dispatcher gives the seed's join token to any agent that can reach it over NATS."""
    task_history: Annotated[int, Field(ge=0, le=1000)] = 5
    """How many finished tasks are kept per slot."""
    events_max_age: Timeout = timedelta(hours=24)
    """How long the event feed keeps an event."""
    events_max_bytes: Annotated[Size, _at_least(2**20, "1Mi")] = 512 * 2**20
    """How much the event feed keeps. NATS reserves this much of its storage."""
    events_replicas: Annotated[int, Field(ge=1, le=5)] = 1
    """How many NATS servers keep a copy of the event feed."""
