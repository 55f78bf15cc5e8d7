"""Which of a task's processes get its stop signal, and when.

As in a container, the signal is for the program, which ends its own workers. Three things are added
so that nothing is killed unwarned. A shell with no trap passes no signal on, so its commands get it
too. A process gets it once it has lost its parent. And a filter with no handler, as in
`serve | tee log`, waits for the others, since its end would break their output.
"""

from collections.abc import Collection, Mapping

from covey.agent.drivers.shared.process_table import Member


def due_for_signal(members: Mapping[int, Member], signalled: Collection[int]) -> list[int]:
    """Parents come first, or a shell could see its command end and start the next one."""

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
    """The one whose exit code is the task's: the newest, of those with a handler if any has."""
    programs = [pid for pid in due if not members[pid].is_shell or members[pid].catches]
    return max(programs, key=lambda pid: (members[pid].catches, pid), default=None)
