"""A process's limit on open files, which each connection counts against."""

import resource
from contextlib import suppress

_WANTED = (65_536, 10_240)
"""macOS may refuse more than the second, whatever its hard limit says."""


def open_files_limit() -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _finite(soft)


def raise_open_files_limit() -> None:
    """Shells, systemd and Docker Engine 29 all start a process with a soft limit of 1,024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _WANTED:
        if (limit := min(wanted, _finite(hard))) > open_files_limit():
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))


def _finite(limit: int) -> int:
    return _WANTED[0] if limit == resource.RLIM_INFINITY else limit
