"""What can go wrong between a process and Redis or NATS."""

from covey.schemas import CoveyError


class Unavailable(CoveyError):
    """Redis or NATS cannot be used just now. A commit that ends so may or may not have landed."""


class Unsuitable(Unavailable):
    """Redis answers, but lacks something that Covey needs. Only an operator can fix that."""


class Incompatible(CoveyError):
    """The store was written in a newer format than this build knows."""


class Refused(CoveyError):
    """The store refused a commit, and wrote none of it."""

    def __init__(self, message: str, subject: tuple[str, str] | None = None) -> None:
        super().__init__(message)
        self.subject = subject
        """The kind and key of the object at fault, if there is one."""


class Conflict(Refused):
    """The writer's view was out of date."""


class ClaimTaken(Conflict):
    """Another object holds a slot or port that the commit needs."""


class NotOwner(Refused):
    """The part belongs to another writer."""


class NotLeader(Refused):
    """The writer's lease has expired or passed to another."""


class StoreFull(Refused):
    """Redis has reached its memory limit."""
