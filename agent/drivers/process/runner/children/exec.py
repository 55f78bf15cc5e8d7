"""Commands inside a running task: those of users, and health checks."""

import json
import os
import signal
import socket
import termios
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from subprocess import DEVNULL
from typing import Any, NamedTuple

from covey.agent.drivers.process.runner.children.output import Pipe
from covey.agent.drivers.process.runner.children.spawn import Children, why_unstartable
from covey.agent.drivers.process.runner.children.terminator import Tree, signal_tree
from covey.agent.drivers.process.runner.files import receive
from covey.agent.drivers.process.runner.isolation.environment import ProcessEnv
from covey.agent.drivers.process.runner.state import encode
from covey.agent.drivers.shared.commands import NO_CONSOLE, NOT_RUNNING

Admit = Callable[[str], tuple[ProcessEnv, int, set["Attachment"]] | None]
"""Gives a running task's environment, a mark, and its set of commands that still run."""
Lend = Callable[[str, socket.socket], bool]
"""Hands a connection to the console of an interactive task, if it has one that is free."""


class Attachment:
    """A user's command. It has a connection of its own, and ends with it.

    The agent sends one line of JSON. The answer is an `error`, or the far ends of the command's
    pipes or terminal, so no output passes through the runner. The command's `status` follows.
    A request with no command is for the main program's streams.
    """

    def __init__(self, children: Children, peer: socket.socket, admit: Admit, lend: Lend) -> None:
        self._children, self._loop, self._terminator = children, children.loop, children.terminator
        self._peer, self._admit, self._lend = peer, admit, lend
        self._received = b""
        self._tree: Tree | None = None
        self._running: set[Attachment] = set()
        self._killed = False
        peer.setblocking(False)
        self._loop.watch(peer.fileno(), self._receive)

    def kill(self) -> None:
        if self._tree and not self._killed:
            self._killed = True
            self._terminator.kill(self._tree, lambda: None, unreaped=True)

    def _receive(self) -> None:
        if (data := receive(self._peer, 64 * 1024)) is None:
            return
        self._received += data
        if not data:
            self._hang_up()
            self.kill()
        elif data.endswith(b"\n") and not self._tree:
            request = json.loads(self._received)
            try:
                if request["command"]:
                    self._start(request["uid"], request["command"], request["terminal"])
                elif not self._lend(request["uid"], self._peer):
                    self._finish(error=NO_CONSOLE)
            except (OSError, ValueError) as error:
                self._finish(error=why_unstartable(error, request["command"]))

    def _start(self, uid: str, command: Sequence[str], size: tuple[int, int] | None) -> None:
        if not (admitted := self._admit(uid)):
            self._finish(error=NOT_RUNNING)
            return
        process_env, mark, self._running = admitted
        near, far = open_streams(size)
        try:
            pid, _ = self._children.spawn(command, process_env, mark, near, self._on_exit)
            self._tree = Tree(mark, pid)
            self._running.add(self)
            try:
                socket.send_fds(self._peer, [b"{}\n"], far)
            except OSError:
                self.kill()
        finally:
            for fd in far:
                os.close(fd)

    def _on_exit(self, status: int) -> None:
        tree, self._tree = self._tree, None
        self._running.discard(self)
        if tree and self._killed:
            self._terminator.reaped(tree)
        self._finish(status=status)

    def _finish(self, **message: Any) -> None:
        say(self._peer, **message)
        self._hang_up()

    def _hang_up(self) -> None:
        if self._peer.fileno() >= 0:
            self._loop.unwatch(self._peer.fileno())
            self._peer.close()


def say(peer: socket.socket, **message: Any) -> None:
    with suppress(OSError):
        peer.send(encode(message) + b"\n")


def open_streams(size: tuple[int, int] | None) -> tuple[list[int], list[int]]:
    """Return a command's stdin, stdout and stderr, and their far ends: pipes or a terminal."""
    if not size:
        return _pipes()
    far, near = os.openpty()
    termios.tcsetwinsize(far, size)
    return [near] * 3, [far]


def _pipes() -> tuple[list[int], list[int]]:
    ends: list[int] = []
    with ExitStack() as on_failure:
        for _ in range(3):
            for fd in os.pipe():
                ends.append(fd)
                on_failure.callback(os.close, fd)
        on_failure.pop_all()
    return [ends[0], ends[3], ends[5]], [ends[1], ends[2], ends[4]]


class CheckResult(NamedTuple):
    status: int | None
    """As in `ProcessRun`. None if the command did not start or ran out of time."""
    output: str = ""
    error: str = ""


class CheckCommand:
    """One run of a check. The runner owns it, so a killed agent leaves none behind."""

    def __init__(self, children: Children, done: Callable[[CheckResult], None]) -> None:
        self._children, self._terminator, self._done = children, children.terminator, done
        self._pipe = Pipe(children.loop)
        self._tree = Tree(0, None)
        self._exited = self._late = False

    def start(self, command: Sequence[str], env: ProcessEnv, mark: int, timeout: float) -> None:
        streams = DEVNULL, self._pipe.write_end, self._pipe.write_end
        try:
            pid, _ = self._children.spawn(command, env, mark, streams, self._on_exit)
        except (OSError, ValueError) as error:
            self._finish(None, why_unstartable(error, command))
            return
        self._tree = Tree(mark, pid)
        self._children.loop.call_at(time.monotonic() + timeout, self._on_timeout)

    def _on_exit(self, status: int) -> None:
        self._exited = True
        if self._late:
            self._terminator.reaped(self._tree)
            return
        # Checks are too frequent for a scan each. What left the group ends with the task.
        signal_tree(self._tree, (), signal.SIGKILL)
        self._finish(status)

    def _on_timeout(self) -> None:
        if not self._exited:
            self._late = True
            self._terminator.kill(self._tree, lambda: self._finish(None), unreaped=True)

    def _finish(self, status: int | None, error: str = "") -> None:
        self._pipe.close()
        self._done(CheckResult(status, self._pipe.tail(), error))
