"""A stack: the objects that one set of files describes, all in one namespace."""

from dataclasses import field

from covey.schemas.base import model
from covey.schemas.objects.metadata import Metadata


@model
class Member:
    kind: str
    name: str
    uid: str = ""
    """A later object of the same name is no member. Empty for a multi-region service."""

    @property
    def spoken(self) -> str:
        return f"{self.kind.lower()} {self.name}"


@model
class StackSpec:
    members: tuple[Member, ...] = ()
    """What its files described at the latest apply."""
    left: tuple[Member, ...] = ()
    """What they described before that. It stays until it is pruned."""
    choices: dict[str, str] = field(default_factory=dict[str, str])
    """What the client asked to have remembered. Covey does not act on it."""


@model
class Stack:
    metadata: Metadata
    spec: StackSpec
