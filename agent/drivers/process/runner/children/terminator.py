"""Ends all of a task's processes: the stop signal, the grace period, and then SIGKILL.

It needs no cgroups or privileges. A task starts in a session of its own and carries a mark, a
random number that its descendants inherit. So a child that calls setsid and loses its parent is
still found, by a later runner too.
"""

import math
import os
import signal
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress

from covey.agent.drivers.process.runner.files import RunnerFiles
from covey.agent.drivers.process.runner.loop import Callback, guarded
from covey.agent.drivers.process.runner.state import ProcessRun
from covey.agent.drivers.shared.leases import claim_stop_signal
from covey.agent.drivers.shared.process_table import COMMANDS_PER_MARK, Member, ProcessTable
from covey.agent.drivers.shared.system import process_table

CallAt = Callable[[float, Callback], None]

_RESCANS = 4
_POLL = 0.05
_DRAIN = 2.0
_NO_GRACE = ProcessRun("", signal=signal.SIGKILL)


class Tree:
    def __init__(self, mark: int, session: int | None) -> None:
        self.mark = mark
        self.session = session
        self.program: int | None = None
        """What the main process, a shell, was running when it got the stop signal."""


def tree_of(run: ProcessRun) -> Tree:
    """Return a run's tree for a process that is not its parent, and so must allow for pid reuse."""
    table = process_table()
    alive = run.boot == table.boot() and run.pid and run.birth and table.birth(run.pid) == run.birth
    return Tree(run.mark, run.pid if alive else None)


def find_members(
    table: ProcessTable, trees: Collection[Tree], runner: int | None = None
) -> dict[Tree, set[int]]:
    """The live processes of all these trees, from one pass over the machine's.

    The runner is never one, though it bears a task's mark while it starts that task.
    """
    by_mark = {tree.mark: tree for tree in trees if tree.mark}
    by_session = {tree.session: tree for tree in trees if tree.session}
    members = {tree: set[int]() for tree in trees}
    seen = {0, os.getpid(), runner}
    # A process can fork and exit between being listed and being looked at, so list again.
    for _ in range(_RESCANS):
        fresh = set(table.pids()) - seen
        if not fresh:
            break
        seen |= fresh
        for pid in fresh:
            try:
                mark = table.mark_of(pid)
                tree = (
                    by_mark.get(mark)
                    or by_mark.get(mark - mark % COMMANDS_PER_MARK)
                    or by_session.get(os.getsid(pid))
                )
            except OSError:
                continue
            if tree:
                _add_with_descendants(table, pid, members[tree])
    return members


def _add_with_descendants(table: ProcessTable, root: int, found: set[int]) -> None:
    waiting = [root]
    while waiting:
        pid = waiting.pop()
        if pid not in found and table.birth(pid):
            found.add(pid)
            waiting.extend(table.children(pid))


def signal_tree(tree: Tree, members: Iterable[int], number: int) -> None:
    """Signal each member once. The main group is signalled as a whole, so no fork slips past."""
    if tree.session:
        with suppress(OSError):
            os.killpg(tree.session, number)
    for pid in members:
        with suppress(OSError):
            if os.getpgid(pid) != tree.session:
                os.kill(pid, number)


def in_session(pid: int, session: int | None) -> bool:
    try:
        return os.getsid(pid) == session
    except OSError:
        return False


def is_filter(member: Member) -> bool:
    return member.reads_pipe and not member.catches


def due_for_signal(members: Mapping[int, Member], signalled: Collection[int]) -> list[int]:
    """Return the processes that should get the task's stop signal now.

    As in a container, the signal is for the program, which ends its own workers. Three rules are
    added so that nothing is killed unwarned. A shell with no trap passes no signal on, so its
    commands get it too. A process gets it once it has lost its parent. And a filter with no
    handler, as in `serve | tee log`, waits for the others, since its end would break their output.

    Parents come first, or a shell could see its command end and start the next one.
    """

    def depth(pid: int) -> int:
        return 1 + depth(members[pid].parent) if pid in members else 0

    def reached(pid: int) -> bool:
        # What a shell starts once it has had the signal is its way of stopping.
        parent = members[pid].parent
        if parent not in members:
            return True
        passes_on = members[parent].is_shell and not members[parent].catches
        return passes_on and parent not in signalled and reached(parent)

    due = {pid for pid in members if pid not in signalled and reached(pid)}
    filters = {pid for pid in members if is_filter(members[pid])}
    stopping = (due | (members.keys() & signalled)) - filters
    busy = any(not members[pid].is_shell or members[pid].catches for pid in stopping)
    return sorted(due - filters if busy else due, key=depth)


def is_waiting_shell(pid: int, members: Mapping[int, Member]) -> bool:
    return members[pid].is_shell and any(each.parent == pid for each in members.values())


def program_under_shell(members: Mapping[int, Member], due: Collection[int]) -> int | None:
    """Return the pid whose exit code is the task's: the newest, preferring those with a handler."""
    programs = [pid for pid in due if not members[pid].is_shell or members[pid].catches]
    return max(programs, key=lambda pid: (members[pid].catches, pid), default=None)


class Termination:
    def __init__(self, done: Callback, run: ProcessRun, due: float, unreaped: bool) -> None:
        self.done, self.run, self.due, self.unreaped = done, run, due, unreaped
        self.in_grace = False
        self.signalled: set[int] | None = None
        """The pids that have had the signal. None unless this terminator is the one to send it."""
        self.kill_by = math.inf
        self.drained_by: dict[int, float] = {}
        """When each filter that has outlived the program gets the signal."""


class Terminator:
    """Ends any number of trees, which share each scan of the process table."""

    def __init__(
        self, call_at: CallAt, files: RunnerFiles, runner: Callable[[], int | None] = os.getpid
    ) -> None:
        self._call_at, self._files, self._runner = call_at, files, runner
        self._table = process_table()
        self._terminations: dict[Tree, Termination] = {}
        self._next = math.inf
        self._idle_until = 0.0

    def stop(
        self, tree: Tree, run: ProcessRun, done: Callback, *, unreaped: bool, delay: float = 0
    ) -> None:
        """End a tree with its run's signal and grace.

        With `unreaped`, its main process is our child, and `reaped` must follow.
        """
        self._terminations[tree] = Termination(done, run, time.monotonic() + delay, unreaped)
        self._scan_by(self._terminations[tree].due)

    def kill(self, tree: Tree, done: Callback, *, unreaped: bool) -> None:
        self.stop(tree, _NO_GRACE, done, unreaped=unreaped)

    def shorten(self, tree: Tree, kill_in: float) -> None:
        """Skip what is left of the delay, and send SIGKILL within this many seconds."""
        ending, now = self._terminations[tree], time.monotonic()
        ending.kill_by = min(ending.kill_by, now + kill_in)
        ending.due = min(ending.due, ending.kill_by if ending.in_grace else now)
        self._scan_by(ending.due)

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
            self._call_at(when, self._scan)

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
            for ending in self._terminations.values():
                self._scan_by(ending.due if ending.unreaped else min(ending.due, poll))

    def _advance(self, tree: Tree, members: set[int], now: float) -> None:
        ending = self._terminations[tree]
        run = ending.run
        if not ending.unreaped:
            if not members:
                guarded(self._terminations.pop(tree).done)
                return
            if not any(in_session(pid, tree.session) for pid in members):
                tree.session = None  # Its number is free for another process now.
        if now < ending.due:
            self._pass_signal(tree, ending, members)
        elif ending.in_grace or run.signal == signal.SIGKILL or now >= ending.kill_by:
            signal_tree(tree, members, signal.SIGKILL)
            ending.in_grace, ending.due = True, now + _POLL
        else:
            if run.expires is None or claim_stop_signal(self._files.signalled / run.uid):
                ending.signalled = set()
                self._pass_signal(tree, ending, members)
            signal_tree(tree, members, signal.SIGCONT)  # A suspended process must wake to act.
            ending.in_grace, ending.due = True, min(time.monotonic() + run.grace, ending.kill_by)

    def _pass_signal(self, tree: Tree, ending: Termination, members: set[int]) -> None:
        if ending.signalled is None or members <= ending.signalled:
            return
        known = {
            pid: each for pid in members if (each := self._table.member(pid, ending.run.signal))
        }
        due = due_for_signal(known, ending.signalled)
        if ending.signalled:
            # The program's last lines may still be in the pipe, so let a filter end by itself.
            now = time.monotonic()
            due = [
                pid
                for pid in due
                if not is_filter(known[pid])
                or now >= ending.drained_by.setdefault(pid, now + _DRAIN)
            ]
        if tree.session in due and is_waiting_shell(tree.session, known):
            tree.program = program_under_shell(known, set(due) - {tree.session})
        for pid in due:
            ending.signalled.add(pid)
            # A shell would dump core on SIGQUIT, and go on to its next command after SIGWINCH.
            in_the_way = not known[pid].catches and is_waiting_shell(pid, known)
            ends_shells = ending.run.signal == signal.SIGHUP  # Even those that ignore SIGTERM.
            number = signal.SIGTERM if in_the_way and not ends_shells else ending.run.signal
            with suppress(OSError):
                os.kill(pid, number)
