"""The process table of a system without Linux's /proc and limits, such as macOS."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext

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
        try:
            process = psutil.Process(pid)
            return None if process.status() == psutil.STATUS_ZOMBIE else str(process.create_time())
        except psutil.Error:
            return None

    def children(self, pid: int) -> Iterable[int]:
        try:
            return [child.pid for child in psutil.Process(pid).children()]
        except psutil.Error:
            return []

    def member(self, pid: int, signal: int) -> Member | None:
        try:
            process = psutil.Process(pid)
            return Member(process.ppid(), process.name())
        except psutil.Error:
            return None

    def mark_of(self, pid: int) -> int:
        try:
            return int(psutil.Process(pid).environ().get(_MARK, 0))
        except (psutil.Error, ValueError):
            return 0

    def marking(self, mark: int, env: dict[str, str]) -> AbstractContextManager[dict[str, str]]:
        return nullcontext(env | {_MARK: str(mark)})
