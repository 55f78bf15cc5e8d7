"""Programs that carry the mesh's traffic, and so must outlive the agent."""

import asyncio
import json
import os
import re
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from covey.agent.drivers.shared.commands import last_line
from covey.agent.drivers.shared.system import live_pid, process_table
from covey.agent.network.mesh.keeper import RUN, DaemonFiles, has_keeper, make_public_directory
from covey.agent.network.mesh.programs import ProgramFailed, find
from covey.common.files import replace_file

_START_TIMEOUT = 10
_KEEPER_TIMEOUT = 30
_STOP_GRACE = 2


class Daemon:
    """A detached program, which the next agent finds again. It must stay in the foreground."""

    def __init__(self, program: str, run: Path = RUN, *, revive: bool = False) -> None:
        """With `revive` it needs no setting up, so a keeper starts it again with no agent."""
        self._program, self._run, self._revive = program, run, revive
        self._files = DaemonFiles(run, program)

    @property
    def pid(self) -> int | None:
        """None unless it is running."""
        return live_pid(self._files.pid)

    async def start(self, *arguments: str, env: Mapping[str, str] | None = None) -> bool:
        """Have it run with these arguments. Returns False, cheaply, if it already did.

        It gets no variables but `env`, since the agent's can hold credentials.
        """
        order = {
            "command": [find(self._program), *arguments],
            "env": {**(env or {})},
            "boot": process_table().boot(),
            "revive": self._revive,
        }
        if self.pid and self._files.read_order() == order:
            return False
        await self.stop()
        try:
            make_public_directory(self._run)
            replace_file(self._files.order, json.dumps(order).encode())
            if not has_keeper(self._run):
                self._files.launch()
        except OSError as error:
            raise ProgramFailed(f"{self._program} cannot be started: {error}") from None
        if not await _until(self._files.pid.exists, _KEEPER_TIMEOUT):
            raise ProgramFailed(
                f"the keeper has not started {self._program}: see that its container runs"
            )
        return True

    def trim_log(self) -> None:
        self._files.trim_log()

    async def wait_until(self, ready: Callable[[], object]) -> None:
        """Wait for it to come up. Raises `ProgramFailed`, with its last words, if it does not."""
        if not await _until(lambda: ready() or not self.pid, _START_TIMEOUT) or not self.pid:
            raise self.failure()

    def failure(self) -> ProgramFailed:
        said = ""
        with suppress(OSError):
            said = last_line(self._files.log.read_text(errors="replace"))
        state = "does not answer" if self.pid else "has ended"
        # Without its pid and the time, the sentence is the same on every node and at every try.
        said = re.sub(r"^(\S+: )?(\S+ [\d/]{10} [\d:]{8} )?", "", said) or "it printed nothing"
        return ProgramFailed(f"{self._program} {state}: {said}")

    def signal(self, number: int) -> None:
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    async def stop(self) -> None:
        """End it, and remove its files."""
        self._files.withdraw()
        for number in (signal.SIGTERM, signal.SIGKILL):
            if pid := self.pid:
                with suppress(ProcessLookupError):
                    os.killpg(pid, number)
                await _until(lambda: not self.pid, _STOP_GRACE)
        self._files.pid.unlink(missing_ok=True)
        self._files.log.unlink(missing_ok=True)
        with suppress(OSError):
            self._run.rmdir()


async def _until(condition: Callable[[], object], timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.005)
    return True
