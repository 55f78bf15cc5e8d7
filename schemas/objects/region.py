"""Another region, as this one knows it."""

from dataclasses import field
from datetime import datetime

from covey.schemas.base import model
from covey.schemas.objects.metadata import Metadata


@model
class Invitation:
    """What a region hands to another, so that it can be reached and recognised."""

    name: str
    public_key: str
    nats_url: str
    """With credentials that allow only the conversation between regions."""


@model
class RegionSpec:
    public_key: str
    address: str
    """Of its NATS, without the credentials."""
    credentials: str
    """The id of the whole URL in the store's side hash."""


@model
class Contact:
    reachable: bool = False
    reason: str = "it has not been tried yet"
    last_heard: datetime | None = None
    """When a region that cannot be reached last answered."""


@model
class Region:
    metadata: Metadata
    spec: RegionSpec
    status: Contact = field(default_factory=Contact)
