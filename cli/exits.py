"""How a command ends."""

from enum import IntEnum


class Exit(IntEnum):
    YES = 0
    REFUSED = 1
    """Also when the cluster cannot be reached. Any `CoveyError` ends a command so."""
    USAGE = 2
    NO = 3
    INTERRUPTED = 130
    BROKEN_PIPE = 141


class UsageError(Exception):
    """The command line is wrong in a way that its parser cannot see."""
