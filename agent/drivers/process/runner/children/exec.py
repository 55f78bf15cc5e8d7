"""Commands that users run inside tasks. Each has a connection of its own, and ends with it.

The agent sends one line of JSON. The answer is an `error`, or the far ends of the command's pipes
or terminal, so no output passes through the runner. The command's `status` follows.
"""

import json
import os
import socket
import termios
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from covey.agent.drivers.process.runner.children.process_tree import Tree
from covey.agent.drivers.process.runner.children.spawn import Children, why_unstartable
from covey.agent.drivers.process.runner.children.terminator import Terminator
from covey.agent.drivers.process.runner.isolation.environment import ProcessEnv
from covey.agent.drivers.process.runner.loop import Loop
from covey.agent.drivers.process.runner.state import encode
from covey.agent.drivers.shared.commands import NOT_RUNNING

Admit = Callable[[str], tuple[ProcessEnv, int, set["Attachment"]] | None]
"""Gives a running task's environment, a mark, and its set of commands that still run."""


class Attachment:
    def __init__(
        self,
        loop: Loop,
        terminator: Terminator,
        children: Children,
        peer: socket.socket,
        admit: Admit,
    ) -> None:
        self._loop, self._terminator, self._children = loop, terminator, children
        self._peer, self._admit = peer, admit
        self._received = b""
        self._tree: Tree | None = None
        self._running: set[Attachment] = set()
        self._killed = False
        peer.setblocking(False)
        loop.watch(peer.fileno(), self._receive)

    def kill(self) -> None:
        if self._tree and not self._killed:
            self._killed = True
            self._terminator.end(self._tree, lambda: None, unreaped=True)

    def _receive(self) -> None:
        try:
            data = self._peer.recv(64 * 1024)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._received += data
        if not data:
            self._hang_up()
            self.kill()
        elif data.endswith(b"\n") and not self._tree:
            request = json.loads(self._received)
            try:
                self._start(request["uid"], request["command"], request["terminal"])
            except (OSError, ValueError) as error:
                self._finish(error=why_unstartable(error, request["command"]))

    def _start(self, uid: str, command: Sequence[str], size: tuple[int, int] | None) -> None:
        if not (admitted := self._admit(uid)):
            self._finish(error=NOT_RUNNING)
            return
        process_env, mark, self._running = admitted
        if size:
            process_env = process_env._replace(env={"TERM": "xterm"} | process_env.env)
        near, far = _terminal(size) if size else _pipes()
        try:
            pid, _ = self._children.spawn(
                command,
                process_env,
                mark=mark,
                stdin=near[0],
                stdout=near[1],
                stderr=near[2],
                on_exit=self._on_exit,
            )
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
        with suppress(OSError):
            self._peer.send(encode(message) + b"\n")
        self._hang_up()

    def _hang_up(self) -> None:
        if self._peer.fileno() >= 0:
            self._loop.unwatch(self._peer.fileno())
            self._peer.close()


def _terminal(size: tuple[int, int]) -> tuple[list[int], list[int]]:
    far, near = os.openpty()
    termios.tcsetwinsize(far, size)
    return [near] * 3, [far]


def _pipes() -> tuple[list[int], list[int]]:
    """The command's stdin, stdout and stderr, and their other ends."""
    ends: list[int] = []
    with ExitStack() as on_failure:
        for _ in range(3):
            for fd in os.pipe():
                ends.append(fd)
                on_failure.callback(os.close, fd)
        on_failure.pop_all()
    return [ends[0], ends[3], ends[5]], [ends[1], ends[2], ends[4]]
