"""A program's volume, as users write it."""

from typing import Annotated

from covey.schemas.base import model
from covey.schemas.manifest import values
from covey.schemas.manifest.rules import (
    Name,
    Rule,
    Scope,
    Violations,
    cross_check,
)


@model
class VolumeUse:
    """Either the slot's own volume, by `name`, or a path on the node, by `host`."""

    name: Name | None = None
    """The slot's own volume of this name."""
    host: Annotated[str | None, Rule(values.check_host_path)] = None
    """A full path on the node, instead of a name."""
    path: Annotated[str, Rule(values.check_mount_path)]
    """Where the program finds it."""
    read_only: bool = False
    """Mount it read-only."""

    @cross_check
    def _name_or_host(self, scope: Scope) -> Violations:
        if bool(self.name) == bool(self.host) and scope.valid(()):
            yield (), "needs exactly one of name: NAME, for the slot's own, and host: PATH"
