"""The HTTP API's requests and answers for secrets and configs."""

from covey.schemas.api.core import Outcome
from covey.schemas.base import model


@model
class Value:
    """A request gives exactly one of the two. An answer has `text` too, where it is UTF-8."""

    text: str | None = None
    base64: str | None = None


@model
class ContentUser:
    """A service whose spec uses a secret or config."""

    name: str
    uid: str
    version: int
    deployment: str | None = None
    """The one that brought, or is bringing, the current value to it, while that is kept."""
    behind: str | None = None
    """Why its newest version lacks the current value."""


@model
class ContentUsers:
    items: tuple[ContentUser, ...]


@model
class ContentSet:
    name: str
    namespace: str
    outcome: Outcome
    revision: str
    services: tuple[ContentUser, ...]
    retried: tuple[str, ...] = ()
    """The services that had been rolled back from this very value, and now try it again."""


@model
class KeyRotation:
    key: str
    """The fingerprint of the key that now encrypts."""
    encrypted: int
    """How many stored values were encrypted anew."""
    unreadable: tuple[str, ...] = ()
    """Each value that was left as it is, and why."""
