"""Requests about jobs and runs."""

from dataclasses import field

from covey.schemas.base import model
from covey.schemas.objects.run import Interactive


@model
class RunRequest:
    """With a `command` or `interactive`, the run is a one-off with one task."""

    command: tuple[str, ...] = ()
    """In place of the main program's."""
    env: dict[str, str] = field(default_factory=dict[str, str])
    """Added to the main program's, and wins over it."""
    image: str | None = None
    interactive: Interactive | None = None
