"""The containers' watchdog for an agent that is itself in a container, as under Compose and Helm.

The watchdog that such an agent starts ends with it, which would leave `fence` leases unenforced.
This one has a container of its own: `python -m covey.agent.standing_watchdog DIRECTORY SOCKET`.
"""

import asyncio
import fcntl
import os
import signal
import sys
from pathlib import Path

from covey.agent.drivers.docker.engine.minimal_client import MinimalEngine
from covey.agent.drivers.docker.fence.enforcer import Enforcer
from covey.agent.drivers.docker.files import DockerFiles
from covey.agent.drivers.shared.files import try_lock
from covey.agent.drivers.shared.leases import LEASE_POLL
from covey.agent.drivers.shared.system import process_table
from covey.common.background import raise_open_files_limit


async def watch(directory: Path, socket: Path) -> None:
    """Enforce deadlines. After SIGTERM, go on until all are met or another has taken over."""
    files, boot = DockerFiles(directory), process_table().boot()
    enforcer = Enforcer(files, MinimalEngine(socket))
    leaving = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, leaving.set)
    # Each watchdog that means to stay holds a shared lock on the directory.
    lock = os.open(directory, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_SH)
    while True:
        enforcer.enforce_file(boot)
        if leaving.is_set() and (enforcer.finished or _has_successor(lock)):
            return
        await asyncio.sleep(LEASE_POLL)


def _has_successor(lock: int) -> bool:
    if not try_lock(lock):
        return True
    fcntl.flock(lock, fcntl.LOCK_UN)
    return False


if __name__ == "__main__":
    raise_open_files_limit()
    asyncio.run(watch(Path(sys.argv[1]), Path(sys.argv[2])))
