"""Whether the disks that tasks need are full: the agent's own, and the Docker Engine's."""

import asyncio
import errno
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from pathlib import Path

import structlog

from covey.common.files import replace_file
from covey.schemas.objects.node import Condition, ConditionType
from covey.schemas.units import describe_size

log = structlog.get_logger()

_INTERVAL = 1.0
_ENGINE_INTERVAL = 30.0
_LEAST_SHARE = 0.02
_LEAST_BYTES = 512 * 1024**2
_LEAST_INODES = 5000
_TO_REOPEN = 2
"""A full disk must get this many times the minimum free, so that the condition does not flap."""


def shortage(usage: os.statvfs_result, *, closed: bool) -> str | None:
    """Return how much must be free for the node to take tasks again, if less is.

    The minimum is a share of a small disk, and a fixed amount of a large one. A file system that
    does not count blocks or inodes gives their total as zero.
    """
    margin, block = _TO_REOPEN if closed else 1, usage.f_frsize
    least_bytes = min(int(usage.f_blocks * block * _LEAST_SHARE), _LEAST_BYTES)
    least_inodes = min(int(usage.f_files * _LEAST_SHARE), _LEAST_INODES)
    if usage.f_bavail * block < least_bytes * margin:
        return describe_size(least_bytes * _TO_REOPEN)
    if usage.f_favail < least_inodes * margin:
        return f"{least_inodes * _TO_REOPEN} inodes"
    return None


class Disk:
    def __init__(self, directory: Path, changed: Callable[[], None]) -> None:
        self.condition: Condition | None = None
        self._directory, self._changed = directory, changed
        self._engine_root: Path | None = None
        self._short: set[Path] = set()
        self._write_error: OSError | None = None

    def check(self) -> Condition | None:
        """Measure now. The message holds no changing figure, since each change is a commit."""
        problems = list(self._problems())
        condition = (
            Condition(type=ConditionType.DISK_FULL, message=problems[0]) if problems else None
        )
        if condition != self.condition:
            self.condition = condition
            if condition:
                log.warning("this node takes no new tasks", reason=condition.message)
            else:
                log.info("the disk has free space again")
            self._changed()
        return condition

    def write_failed(self, error: OSError) -> None:
        """Report a failed write, which is the only sign of a quota or a read-only remount."""
        self._write_error = error
        self.check()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_INTERVAL)
            if self._write_error:
                self._write_error = self._try_writing()
            self.check()

    async def follow_engine(self, data_root: Callable[[], Awaitable[Path | None]]) -> None:
        while True:
            self._engine_root = await data_root() or self._engine_root
            await asyncio.sleep(_ENGINE_INTERVAL)

    def _problems(self) -> Iterator[str]:
        for path in filter(None, (self._directory, self._engine_root)):
            with suppress(OSError):  # An agent in a container may not see the Engine's disk.
                if needed := shortage(os.statvfs(path), closed=path in self._short):
                    self._short.add(path)
                    yield (
                        f"The disk that holds {path} is full. "
                        f"The node takes new tasks again once it has {needed} free."
                    )
                else:
                    self._short.discard(path)
        if error := self._write_error:
            yield (
                f"The agent cannot write to {self._directory}: "
                f"{os.strerror(error.errno or errno.EIO).lower()}. "
                "The node takes new tasks again once it can."
            )

    def _try_writing(self) -> OSError | None:
        trial = self._directory / "write-test"
        try:
            replace_file(trial, bytes(4096))
            trial.unlink()
        except OSError as error:
            return error
        return None
