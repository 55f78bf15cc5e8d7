"""Exit codes, and the error for wrong usage."""

from collections.abc import Generator
from contextlib import contextmanager
from enum import IntEnum


class Exit(IntEnum):
    YES = 0
    REFUSED = 1
    """Also when the cluster cannot be reached. Any `CoveyError` ends a command so."""
    USAGE = 2
    NO = 3
    """The command worked, and the answer is no: unhealthy, failed, timed out or would change."""
    INTERRUPTED = 130
    BROKEN_PIPE = 141


class UsageError(Exception):
    """The command line is wrong in a way that its parser cannot see."""


@contextmanager
def checking_flag(flag: str) -> Generator[None]:
    """Report a `ValueError` in the block as wrong usage of this flag."""
    try:
        yield
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from None
