"""Finds every process of a task, without cgroups or privileges, and chooses which to signal.

A task starts in a session of its own and carries a mark, a random number that its descendants
inherit. So a child that calls setsid and loses its parent is still found, by a later runner too.
"""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from covey.agent.drivers.shared.process_table import COMMANDS_PER_MARK, Member, ProcessTable

_RESCANS = 4


class Tree:
    def __init__(self, mark: int, session: int | None) -> None:
        self.mark = mark
        self.session = session
        self.program: int | None = None
        """What the main process, a shell, was running when it got the stop signal."""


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
    filters = {pid for pid in members if members[pid].reads_pipe and not members[pid].catches}
    stopping = (due | (members.keys() & signalled)) - filters
    busy = any(not members[pid].is_shell or members[pid].catches for pid in stopping)
    return sorted(due - filters if busy else due, key=depth)


def is_waiting_shell(pid: int, members: Mapping[int, Member]) -> bool:
    return members[pid].is_shell and any(each.parent == pid for each in members.values())


def program_under_shell(members: Mapping[int, Member], due: Collection[int]) -> int | None:
    """Return the pid whose exit code is the task's: the newest, preferring those with a handler."""
    programs = [pid for pid in due if not members[pid].is_shell or members[pid].catches]
    return max(programs, key=lambda pid: (members[pid].catches, pid), default=None)
