"""A small process that ends containers on time when their agent is dead or frozen.

The agent starts it with the first deadline, and writes to its stdin when there is another.
Without an agent, it lasts until every deadline is met or a later agent's watchdog takes over.
"""

import asyncio
import os
import select
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from covey.agent.drivers.docker.engine.minimal_client import MinimalEngine
from covey.agent.drivers.docker.fence.enforcer import Enforcer
from covey.agent.drivers.docker.files import DockerFiles
from covey.agent.drivers.shared.leases import LEASE_POLL
from covey.agent.drivers.shared.system import identify, live_pid, process_table, start_daemon
from covey.common.files import replace_file


class Watchdog:
    """The agent's handle on its watchdog process."""

    def __init__(self, files: DockerFiles) -> None:
        self._files = files
        self._process: subprocess.Popen[bytes] | None = None
        self._pipe: int | None = None

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.returncode is None

    def wake(self) -> None:
        if not self.alive:
            self._spawn()
        if self._pipe is not None:
            with suppress(BlockingIOError, BrokenPipeError):
                os.write(self._pipe, b".")

    def release(self) -> None:
        if self._pipe is not None:
            os.close(self._pipe)
        self._process = self._pipe = None

    def _spawn(self) -> None:
        self.release()
        read_end, self._pipe = os.pipe()
        os.set_blocking(self._pipe, False)
        arguments = ("-m", __name__, str(self._files.agent_directory))
        with open(read_end, "rb"), self._files.watchdog_log.open("ab") as log:
            self._process = start_daemon(arguments, log, stdin=read_end)
        replace_file(self._files.watchdog, identify(self._process.pid))


def _agent_is_alive(wait: float | None) -> bool:
    return not select.select([0], [], [], wait)[0] or bool(os.read(0, 4096))


async def _watch(files: DockerFiles) -> None:
    enforcer = Enforcer(files, MinimalEngine(Path(files.socket.read_text())))
    boot = process_table().boot()
    while True:
        agent_alive = _agent_is_alive(0)
        enforcer.enforce_file(boot)
        if not agent_alive and live_pid(files.watchdog) not in (None, os.getpid()):
            return
        if not enforcer.finished:
            await asyncio.sleep(LEASE_POLL)
        elif agent_alive:
            await asyncio.to_thread(_agent_is_alive, None)
        else:
            return


if __name__ == "__main__":
    asyncio.run(_watch(DockerFiles(Path(sys.argv[1]))))
