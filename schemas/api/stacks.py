"""What an apply or a plan says of its stack."""

from covey.schemas.base import model
from covey.schemas.objects.stack import Member


@model
class Adoption:
    member: Member
    stack: str | None = None
    """The stack that it is taken from. None if it was in none."""


@model
class StackChanges:
    name: str
    namespace: str
    changed: bool
    """Whether the Stack itself is written."""
    adopted: tuple[Adoption, ...] = ()
    """Objects that existed already, and that join the stack."""
    left: tuple[Member, ...] = ()
    """Members that are no longer in the files, and that stay."""
    pruned: tuple[Member, ...] = ()
    """Members that are no longer in the files, and that are deleted."""
    released: tuple[Member, ...] = ()
    """Secrets and configs that leave the stack, but stay because something still uses them."""
