"""The process table of a system without Linux's /proc and limits, such as macOS."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress

import psutil

from covey.agent.drivers.shared.process_table import Member

_MARK = "COVEY_MARK"


class PortableTable:
    """The mark is a variable, so a process that drops it, its session and its parent is lost."""

    def boot(self) -> str:
        return str(round(psutil.boot_time()))

    def pids(self) -> Iterable[int]:
        return psutil.pids()

    def birth(self, pid: int) -> str | None:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            return None if process.status() == psutil.STATUS_ZOMBIE else str(process.create_time())
        return None

    def children(self, pid: int) -> Iterable[int]:
        with suppress(psutil.Error):
            return [child.pid for child in psutil.Process(pid).children()]
        return []

    def member(self, pid: int, signal: int) -> Member | None:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            return Member(process.ppid(), process.name())
        return None

    def mark_of(self, pid: int) -> int:
        with suppress(psutil.Error, ValueError):
            return int(psutil.Process(pid).environ().get(_MARK, 0))
        return 0

    def marking(self, mark: int, env: dict[str, str]) -> AbstractContextManager[dict[str, str]]:
        return nullcontext(env | {_MARK: str(mark)})
