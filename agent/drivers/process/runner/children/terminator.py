"""Ends process trees: the stop signal, the grace period, SIGKILL, and a check that none is left."""

import math
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from covey.agent.drivers.process.runner.children.process_tree import (
    Tree,
    due_for_signal,
    find_members,
    in_session,
    is_waiting_shell,
    program_under_shell,
    signal_tree,
)
from covey.agent.drivers.process.runner.loop import Callback, guarded
from covey.agent.drivers.shared.process_table import ProcessTable

_POLL = 0.05


class Timers(Protocol):
    def call_at(self, when: float, callback: Callback) -> None: ...


class Termination:
    def __init__(self, done: Callback, number: int, delay: float, grace: float) -> None:
        self.done = done
        self.signal = number
        self.in_grace = False
        self.signalled: set[int] | None = None
        """The pids that have had the signal. None unless this terminator is the one to send it."""
        self.grace = grace
        self.due = time.monotonic() + delay
        self.kill_by = math.inf
        self.unreaped = False
        self.may_signal: Callable[[], bool] | None = None


class Terminator:
    """Ends any number of trees, which share each scan of the process table."""

    def __init__(
        self, loop: Timers, table: ProcessTable, runner: Callable[[], int | None] = os.getpid
    ) -> None:
        self._runner = runner
        self._loop = loop
        self._table = table
        self._terminations: dict[Tree, Termination] = {}
        self._next = math.inf
        self._idle_until = 0.0

    def end(
        self,
        tree: Tree,
        done: Callback,
        *,
        unreaped: bool,
        number: int = signal.SIGKILL,
        delay: float = 0,
        grace: float = 0,
        may_signal: Callable[[], bool] | None = None,
    ) -> None:
        """End a tree. With `unreaped`, its main process is our child, and `reaped` must follow."""
        self._terminations[tree] = termination = Termination(done, number, delay, grace)
        termination.unreaped, termination.may_signal = unreaped, may_signal
        self._scan_by(termination.due)

    def shorten(self, tree: Tree, kill_in: float) -> None:
        """Skip what is left of the delay, and send SIGKILL within this many seconds."""
        termination, now = self._terminations[tree], time.monotonic()
        termination.kill_by = min(termination.kill_by, now + kill_in)
        termination.due = min(termination.due, termination.kill_by if termination.in_grace else now)
        self._scan_by(termination.due)

    def reaped(self, tree: Tree) -> None:
        self._terminations[tree].unreaped = False
        self.process_exited()

    def process_exited(self) -> None:
        """Scan now, since the process that ended may have been the last of a tree."""
        if self._terminations:
            self._scan_by(time.monotonic())

    def _scan_by(self, when: float) -> None:
        when = max(when, self._idle_until)
        if when < self._next:
            self._next = when
            self._loop.call_at(when, self._scan)

    def _scan(self) -> None:
        now = time.monotonic()
        if now < self._next:
            return
        self._next = math.inf
        try:
            # While its main process lives, a tree needs no scan before its next step is due.
            trees = [
                tree for tree, e in self._terminations.items() if e.due <= now or not e.unreaped
            ]
            found = find_members(self._table, trees, self._runner()) if trees else {}
            self._idle_until = 2 * time.monotonic() - now
            for tree, members in found.items():
                self._advance(tree, members, now)
        finally:
            poll = time.monotonic() + _POLL
            for termination in self._terminations.values():
                self._scan_by(
                    termination.due if termination.unreaped else min(termination.due, poll)
                )

    def _advance(self, tree: Tree, members: set[int], now: float) -> None:
        termination = self._terminations[tree]
        if not termination.unreaped:
            if not members:
                guarded(self._terminations.pop(tree).done)
                return
            if not any(in_session(pid, tree.session) for pid in members):
                tree.session = None  # Its number is free for another process now.
        if now < termination.due:
            self._pass_signal(tree, termination, members)
        elif (
            termination.in_grace
            or termination.signal == signal.SIGKILL
            or now >= termination.kill_by
        ):
            signal_tree(tree, members, signal.SIGKILL)
            termination.in_grace, termination.due = True, now + _POLL
        else:
            if termination.may_signal is None or termination.may_signal():
                termination.signalled = set()
                self._pass_signal(tree, termination, members)
            signal_tree(tree, members, signal.SIGCONT)  # A suspended process must wake to act.
            termination.in_grace, termination.due = (
                True,
                min(time.monotonic() + termination.grace, termination.kill_by),
            )

    def _pass_signal(self, tree: Tree, termination: Termination, members: set[int]) -> None:
        if termination.signalled is None or members <= termination.signalled:
            return
        known = {
            pid: each for pid in members if (each := self._table.member(pid, termination.signal))
        }
        due = due_for_signal(known, termination.signalled)
        if tree.session in due and is_waiting_shell(tree.session, known):
            tree.program = program_under_shell(known, set(due) - {tree.session})
        for pid in due:
            termination.signalled.add(pid)
            # A shell would dump core on SIGQUIT, and go on to its next command after SIGWINCH.
            in_the_way = not known[pid].catches and is_waiting_shell(pid, known)
            with suppress(OSError):
                os.kill(pid, signal.SIGTERM if in_the_way else termination.signal)
