"""A program's volume, as users write it."""

from collections.abc import Collection
from dataclasses import replace
from typing import Annotated, Self

from covey.schemas.base import model
from covey.schemas.errors import quoted
from covey.schemas.manifest import values
from covey.schemas.manifest.rules import (
    Name,
    Rule,
    Scope,
    Violations,
    cross_check,
)


def _check_sub_path(text: str) -> str:
    if text.startswith("/") or ".." in text.split("/") or (path := values.check_path(text)) == ".":
        raise ValueError(f"{quoted(text)} is not a directory inside the volume, such as logs/web")
    return path


@model
class VolumeUse:
    """Either a volume, by `name`, or a path on the node, by `host`."""

    name: Name | None = None
    """The volume of this name: the slot's own, unless it is shared."""
    host: Annotated[str | None, Rule(values.check_host_path)] = None
    """A full path on the node, instead of a name."""
    path: Annotated[str, Rule(values.check_mount_path)]
    """Where the program finds it."""
    read_only: bool = False
    """Mount it read-only."""
    shared: bool | None = None
    """The volume belongs to the namespace, and all tasks that use it run on its node."""
    sub_path: Annotated[str | None, Rule(_check_sub_path)] = None
    """Mount only this directory of the volume. It is made if it is missing."""

    @property
    def slot_volume(self) -> str | None:
        """The name, if the volume is the slot's own."""
        return None if self.shared else self.name

    def with_defaults(self, given: Collection[str]) -> Self:
        """Writing `shared: false` changes nothing, so it must not replace the tasks."""
        return replace(self, shared=self.shared or None)

    @cross_check
    def _name_or_host(self, scope: Scope) -> Violations:
        if bool(self.name) == bool(self.host) and scope.valid(()):
            yield (), "needs exactly one of name: NAME, for a volume, and host: PATH"
        elif self.host and self.shared:
            yield "shared", "goes only with name; tasks on one node share a host path anyway"
        elif self.host and self.sub_path:
            yield "subPath", "goes only with name; add the directory to host instead"
