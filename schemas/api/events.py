"""The public event feed: CloudEvents 1.0, one for each changed object."""

from datetime import datetime
from typing import Any, Literal

from covey.schemas.base import model

RESET = "covey.feed.reset"
CONTENT_TYPE = "application/cloudevents+json"


@model
class Event:
    specversion: Literal["1.0"] = "1.0"
    id: str
    source: str
    type: str
    """`covey.KIND.created`, `.updated` or `.deleted`, or `covey.feed.reset`."""
    subject: str | None = None
    """`NAMESPACE/NAME`, or the name alone."""
    time: datetime | None = None
    datacontenttype: Literal["application/json"] = "application/json"
    sequence: str
    truncated: bool = False
    """The object was too large for NATS, so `data` has only its metadata, without labels."""
    data: dict[str, Any]


def sequence_of(era: int, commit: int, index: int) -> str:
    """A position that sorts as text."""
    return f"{era:015d}-{commit:015d}-{index:08d}"


def after_commit(era: int, commit: int) -> str:
    """The position behind all of a commit's events."""
    return sequence_of(era, commit, 99_999_999)


def stream_name(region: str) -> str:
    return f"COVEY_EVENTS_{region}"
