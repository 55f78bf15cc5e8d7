"""Writes a container's /etc/hosts while it is mounted."""

import os
from pathlib import Path

from covey.agent.network.hosts import LOCALHOST, Hosts, rewritten

_LARGEST = 16 * 1024 * 1024


def write_hosts(path: Path, hosts: Hosts) -> None:
    with path.open("r+b", buffering=0) as file:
        if os.fstat(file.fileno()).st_size > _LARGEST:  # The container can write to it.
            file.truncate(file.write(LOCALHOST))
            file.seek(0)
        os.pwrite(file.fileno(), rewritten(file.read(), hosts), 0)
