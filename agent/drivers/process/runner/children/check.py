"""One run of a check command. The runner owns it, so a killed agent leaves none behind."""

import signal
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from covey.agent.drivers.process.runner.children.output import Pipe
from covey.agent.drivers.process.runner.children.process_tree import Tree, signal_tree
from covey.agent.drivers.process.runner.children.spawn import Children, why_unstartable
from covey.agent.drivers.process.runner.children.terminator import Terminator
from covey.agent.drivers.process.runner.isolation.environment import ProcessEnv
from covey.agent.drivers.process.runner.loop import Loop


class CheckResult(NamedTuple):
    status: int | None
    """As in `ProcessRun`. None if the command did not start or ran out of time."""
    output: str = ""
    error: str = ""


class CheckCommand:
    def __init__(
        self, loop: Loop, terminator: Terminator, done: Callable[[CheckResult], None]
    ) -> None:
        self._loop = loop
        self._terminator = terminator
        self._done = done
        self._pipe = Pipe(loop)
        self._tree = Tree(0, None)
        self._exited = False
        self._late = False

    def start(
        self,
        children: Children,
        command: Sequence[str],
        process_env: ProcessEnv,
        *,
        mark: int,
        timeout: float,
    ) -> None:
        write_end = self._pipe.write_end
        try:
            pid, _ = children.spawn(
                command,
                process_env,
                mark=mark,
                stdout=write_end,
                stderr=write_end,
                on_exit=self._on_exit,
            )
        except (OSError, ValueError) as error:
            self._finish(None, why_unstartable(error, command))
            return
        self._tree = Tree(mark, pid)
        self._loop.call_at(time.monotonic() + timeout, self._on_timeout)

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
            self._terminator.end(self._tree, lambda: self._finish(None), unreaped=True)

    def _finish(self, status: int | None, error: str = "") -> None:
        self._pipe.close()
        self._done(CheckResult(status, self._pipe.tail(), error))
