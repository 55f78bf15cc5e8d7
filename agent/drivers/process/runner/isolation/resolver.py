"""Gives a process the network's /etc/resolv.conf, in a mount namespace of its own."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from covey.agent.drivers.process.runner.isolation.mounts import (
    bind,
    enter_namespace,
    join_namespace,
)
from covey.agent.drivers.process.runner.isolation.users import SetupError

T = TypeVar("T")

RESOLV_CONF = "/etc/resolv.conf"
_RESOLVED = "/run/systemd/resolve/io.systemd.Resolve"
"""Where nss-resolve asks systemd, without reading resolv.conf. If that fails, glibc uses DNS."""
_THE_LINK_ITSELF = os.O_PATH | os.O_NOFOLLOW if sys.platform == "linux" else 0


def with_resolver(source: str, start: Callable[..., T], **options: Any) -> T:
    """Call `start` in a new mount namespace, which its children inherit.

    A thread enters it, since running code in the child would cost a whole fork.
    """

    def enter_and_start() -> T:
        try:
            enter_namespace()
            _cover(source)
        except OSError as error:
            raise SetupError(f"cannot mount {RESOLV_CONF}: {error.strerror}") from None
        return start(**options)

    return _in_thread(enter_and_start)


def node_file() -> tuple[int, int] | None:
    """It changes when the node's own file is replaced, which drops the mounts that cover it."""
    with suppress(OSError):
        found = os.lstat(RESOLV_CONF)
        return found.st_ino, found.st_ctime_ns


def cover_again(source: str, pid: int) -> None:
    def join_and_cover() -> None:
        with open(f"/proc/{pid}/ns/mnt") as namespace:
            if os.path.samestat(os.fstat(namespace.fileno()), os.stat("/proc/self/ns/mnt")):
                return  # The program has moved to the node's own namespace.
            join_namespace(namespace.fileno())
        if not os.path.samefile(source, RESOLV_CONF):
            _cover(source)

    with suppress(OSError):
        _in_thread(join_and_cover)


def _cover(source: str) -> None:
    # The file is often a link, to one that is replaced whenever the node's resolvers change.
    target = os.open(RESOLV_CONF, _THE_LINK_ITSELF)
    try:
        bind(source, f"/proc/thread-self/fd/{target}", read_only=False)
    finally:
        os.close(target)
    if os.path.exists(_RESOLVED):
        bind(os.devnull, _RESOLVED, read_only=False)


def _in_thread(call: Callable[[], T]) -> T:
    results, errors = list[T](), list[Exception]()

    def run() -> None:
        try:
            results.append(call())
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
    if errors:
        raise errors[0]
    return results[0]
