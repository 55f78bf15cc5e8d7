"""One answer to "why is this service not as it should be?"."""

from .base import model


@model
class Finding:
    slot: int | str | None = None
    """A number, a global service's node, or None for the service as a whole."""
    text: str
    task: str | None = None
    """The task that `stderr` is from."""
    stderr: str | None = None
