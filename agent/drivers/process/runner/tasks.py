"""The runner's tasks, from the record that precedes a process to the one that outlasts it."""

import itertools
import socket
import time
from collections.abc import Callable, Sequence
from functools import partial
from signal import SIGHUP
from subprocess import DEVNULL
from typing import Any, NamedTuple

from covey.agent.drivers.process.runner.children.console import Console
from covey.agent.drivers.process.runner.children.exec import Attachment, CheckCommand, CheckResult
from covey.agent.drivers.process.runner.children.output import TaskOutput
from covey.agent.drivers.process.runner.children.spawn import (
    Children,
    is_node_fault,
    why_unstartable,
)
from covey.agent.drivers.process.runner.children.terminator import Tree, tree_of
from covey.agent.drivers.process.runner.files import RunnerFiles
from covey.agent.drivers.process.runner.isolation import cgroups, resolver
from covey.agent.drivers.process.runner.isolation.environment import (
    ProcessEnv,
    ProcessSpec,
    prepare,
)
from covey.agent.drivers.process.runner.isolation.mounts import can_mount
from covey.agent.drivers.process.runner.leases import LeaseMonitor
from covey.agent.drivers.process.runner.logs import delete_log
from covey.agent.drivers.process.runner.loop import Loop, guarded
from covey.agent.drivers.process.runner.state import READ_ONLY, End, ProcessRun, encode, load_runs
from covey.agent.drivers.shared.commands import NOT_RUNNING
from covey.agent.drivers.shared.files import save_state
from covey.agent.drivers.shared.leases import lease_clock
from covey.agent.drivers.shared.process_table import COMMANDS_PER_MARK, new_mark
from covey.agent.drivers.shared.system import process_table

_MARKS_PER_KIND = COMMANDS_PER_MARK // 2 - 1
_REMOVAL_ATTEMPTS = 40
_REMOVAL_PAUSE = 0.05
_RESOLVER_POLL = 0.5


class Child(NamedTuple):
    """What is kept of a task that this runner started, until its tree is gone."""

    tree: Tree
    output: TaskOutput | None
    """None if it has a console instead."""
    process_env: ProcessEnv
    attached: set[Attachment]


class Tasks:
    """Every method may be repeated."""

    def __init__(
        self, files: RunnerFiles, loop: Loop, publish: Callable[[ProcessRun], None]
    ) -> None:
        self.runs = {run.uid: run for run in load_runs(files)}
        self._files, self._loop, self._publish = files, loop, publish
        self._boot = process_table().boot()
        self._children = Children(loop, files, self._on_any_exit)
        self._terminator = self._children.terminator
        self._own: dict[str, Child] = {}
        self._consoles: dict[str, Console] = {}
        self._inherited: dict[str, Tree] = {}
        self._leases = LeaseMonitor(files, loop, self._boot, self._on_lapse)
        self._check_numbers = itertools.count()
        self._attachment_numbers = itertools.count()
        self._closing = self._watching_resolver = False
        self._cgroup_parents, self._can_mount = cgroups.set_up_parents(), can_mount()
        self.enforces = [*self._cgroup_parents, *([READ_ONLY] if self._can_mount else [])]

    def end_inherited(self, end: End) -> None:
        """Stop what an earlier runner left. Its pipes and exit statuses went with that runner."""
        for run in [run for run in self.runs.values() if not run.gone]:
            if run.boot == self._boot:
                if run.expires is not None:
                    self._leases.watch(run.uid, run.expires, lapsed=run.lapsed)
                self._change(run.uid, end=self._end_of(run, end))
            elif run.end != "exited":
                self._change(run.uid, end="orphaned")
            tree = self._inherited[run.uid] = tree_of(run)
            rule = run._replace(grace=0) if run.end == "exited" else run
            done = partial(self._finish, run.uid)
            self._terminator.stop(tree, rule, done, unreaped=False)

    def start(
        self, uid: str, spec: ProcessSpec, signal: int, grace: float, *, leased: bool
    ) -> bool:
        """Start a task. Return False if it has no lease yet, and must be asked for again."""
        if uid in self.runs or self._closing:
            return True
        expires = self._leases.granted(uid) if leased else None
        if leased and expires is None:
            return False
        run = ProcessRun(uid, self._boot, new_mark(), signal=signal, grace=grace, expires=expires)
        limits = cgroups.Cgroups(f"covey-{run.mark:x}", spec.limits, self._cgroup_parents)
        self.runs[uid] = run._replace(cgroups=limits.directories)
        self._spawn(self.runs[uid], spec, limits)
        return True

    def _spawn(self, run: ProcessRun, spec: ProcessSpec, limits: cgroups.Cgroups) -> None:
        uid, command = run.uid, spec.command
        try:
            self._save(run)
            running = (child.process_env for child in self._own.values())
            process_env, unenforced = prepare(spec, limits, running, can_mount=self._can_mount)
            if run.expires is not None:
                # Check again now that the agent can find the task: the disk may have stalled.
                self._leases.watch(uid, run.expires)
                if self._leases.has_lapsed(uid):
                    cgroups.remove(run.cgroups)
                    self._change(uid, end="fenced", gone=True)
                    return
            output, streams = self._open_streams(uid, spec)
            on_exit = partial(self._on_exit, uid)
            pid, unjoined = self._children.spawn(command, process_env, run.mark, streams, on_exit)
        except (OSError, ValueError) as error:
            cgroups.remove(run.cgroups)
            self._drop_console(uid)
            why, node_fault = why_unstartable(error, command), is_node_fault(error)
            self._change(uid, end="unstartable", error=why, node_fault=node_fault, gone=True)
            return
        self._own[uid] = Child(Tree(run.mark, pid), output, process_env, set())
        warning = "; ".join(filter(None, (*unenforced, unjoined)))
        birth = process_table().birth(pid)
        self._change(uid, pid=pid, birth=birth, started=time.monotonic(), warning=warning)
        if process_env.resolv_conf and not self._watching_resolver:
            self._watch_resolver(None)

    def _open_streams(self, uid: str, spec: ProcessSpec) -> tuple[TaskOutput | None, Sequence[int]]:
        if spec.interactive:
            self._consoles[uid] = Console(self._loop, spec.terminal, partial(self.stop, uid))
            return None, self._consoles[uid].near
        output = TaskOutput(self._loop, self._files.logs / uid)
        return output, (DEVNULL, output.stdout.write_end, output.stderr.write_end)

    def _drop_console(self, uid: str) -> None:
        if console := self._consoles.pop(uid, None):
            console.close()

    def _watch_resolver(self, before: tuple[int, int] | None) -> None:
        """Cover /etc/resolv.conf again when the node replaces its own, as a DHCP client does."""
        now, sources = resolver.node_file(), self._own.items()
        covered = {uid: path for uid, child in sources if (path := child.process_env.resolv_conf)}
        self._watching_resolver = bool(covered)
        if covered:
            self._loop.call_at(
                time.monotonic() + _RESOLVER_POLL, partial(self._watch_resolver, now)
            )
        for uid, source in covered.items() if now != before else ():
            if (pid := self.runs[uid].pid) and self.runs[uid].status is None:
                resolver.cover_again(source, pid)

    def configure(self, uid: str, signal: int, grace: float) -> None:
        """Set how the task is to be stopped, unless that has begun."""
        run = self.runs.get(uid)
        if run and not run.end and (run.signal, run.grace) != (signal, grace):
            self._change(uid, signal=signal, grace=grace)

    def stop(self, uid: str, delay: float = 0) -> None:
        self._children.reap()  # A task that has just crashed must not pass for stopped.
        if uid not in self.runs:
            self.runs[uid] = ProcessRun(uid)
            self._change(uid, end="stopped", gone=True)
        run = self.runs[uid]
        if run.end:
            return
        self._change(uid, end=self._end_of(run, "stopped"))
        tree, done = self._own[uid].tree, partial(self._on_gone, uid)
        rule = run._replace(signal=SIGHUP) if uid in self._consoles else run
        self._terminator.stop(tree, rule, done, unreaped=True, delay=delay)

    def execute(
        self, uid: str, command: Sequence[str], timeout: float, done: Callable[[CheckResult], None]
    ) -> None:
        """Run a check command inside the task."""
        child = self._own.get(uid)
        if not child or self.runs[uid].end:
            done(CheckResult(None, error=NOT_RUNNING))
            return
        try:
            check = CheckCommand(self._children, done)
        except OSError as error:
            done(CheckResult(None, error=why_unstartable(error, command)))
            return
        mark = child.tree.mark + 1 + next(self._check_numbers) % _MARKS_PER_KIND
        check.start(command, child.process_env, mark, timeout)

    def attach(self, peer: socket.socket) -> None:
        Attachment(self._children, peer, self._admit, self._lend)

    def _lend(self, uid: str, peer: socket.socket) -> bool:
        return uid in self._consoles and self._consoles[uid].lend(peer)

    def _admit(self, uid: str) -> tuple[ProcessEnv, int, set[Attachment]] | None:
        child = self._own.get(uid)
        if not child or self.runs[uid].end or self._leases.has_lapsed(uid):
            return None
        # Separate from the checks' marks, which wrap around while a shell stays open.
        number = 1 + _MARKS_PER_KIND + next(self._attachment_numbers) % _MARKS_PER_KIND
        return child.process_env, child.tree.mark + number, child.attached

    def remove(self, uid: str) -> None:
        """Forget a task that is gone, and delete its log."""
        if uid in self.runs and self.runs[uid].gone:
            cgroups.remove(self.runs[uid].cgroups)
            self._drop_console(uid)
            delete_log(self._files.logs / uid)
            (self._files.signalled / uid).unlink(missing_ok=True)
            (self._files.runs / uid).unlink(missing_ok=True)
            del self.runs[uid]

    def close(self) -> None:
        """Stop every task, and start no more."""
        self._closing = True
        for uid in list(self._own):
            self.stop(uid)

    def closed(self) -> bool:
        return self._closing and all(run.gone for run in self.runs.values())

    def _end_of(self, run: ProcessRun, otherwise: End) -> End:
        """While this runner was frozen or not yet there, the agent may have fenced the task."""
        return run.end or ("fenced" if self._leases.has_lapsed(run.uid) else otherwise)

    def _on_lapse(self, uid: str, expires: float) -> None:
        if not self.runs[uid].lapsed:
            self.stop(uid)
            self._change(uid, expires=expires, lapsed=True)
        tree = self._inherited.get(uid) or self._own[uid].tree
        self._terminator.shorten(tree, expires + self.runs[uid].grace - lease_clock())

    def _on_exit(self, uid: str, status: int) -> None:
        run, tree = self.runs[uid], self._own[uid].tree
        end, lasted = self._end_of(run, "exited"), time.monotonic() - run.started
        oom = end == "exited" and status != 0 and cgroups.killed_for_memory(run.cgroups)
        self._change(uid, end=end, status=status, lasted=lasted, oom=oom)
        for attachment in self._own[uid].attached:
            attachment.kill()  # A shell ignores the stop signal, and would use up the grace.
        if run.end:
            self._terminator.reaped(tree)
        elif end == "fenced":
            self._terminator.stop(tree, run, partial(self._on_gone, uid), unreaped=False)
        else:
            self._terminator.kill(tree, partial(self._on_gone, uid), unreaped=False)

    def _on_any_exit(self, pid: int, status: int) -> None:
        for uid, child in self._own.items():
            if child.tree.program == pid:
                self._change(uid, status=status)
        self._terminator.process_exited()

    def _on_gone(self, uid: str) -> None:
        self._children.reap()  # The program's exit status may still be waiting in a zombie.
        if output := self._own.pop(uid).output:
            guarded(output.close)
        else:
            self._consoles[uid].ended(self.runs[uid].status or 0)
        self._finish(uid)

    def _finish(self, uid: str, attempts: int = _REMOVAL_ATTEMPTS) -> None:
        self._inherited.pop(uid, None)
        self._leases.forget(uid)
        if cgroups.remove(self.runs[uid].cgroups) or not attempts:
            self._change(uid, gone=True)
        else:
            again = partial(self._finish, uid, attempts - 1)
            self._loop.call_at(time.monotonic() + _REMOVAL_PAUSE, again)

    def _change(self, uid: str, **changes: Any) -> None:
        run = self.runs[uid] = self.runs[uid]._replace(**changes)
        if run.gone:
            self._leases.forget(uid)
        guarded(partial(self._save, run))  # On a full disk, the agent must still be told.
        self._publish(run)

    def _save(self, run: ProcessRun) -> None:
        save_state(self._files.runs / run.uid, encode(run._asdict()))
