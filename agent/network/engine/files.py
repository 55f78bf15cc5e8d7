"""The Engine back end's part of an agent's `network` directory."""

import os
from contextlib import suppress
from pathlib import Path

from covey.agent.drivers.shared.files import state_files
from covey.common.files import replace_file


class EngineFiles:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.root = directory / "engine"
        self.used = self.root / "used"
        """The cluster's label and the Engine's socket, once networks may exist."""
        self.host_conf = self.root / "host.conf"
        self.ports_lock = directory / "ports.lock"
        self.faults = directory / "faults"
        """A line for each, which `covey dev` prints."""
        self._hosts = self.root / "hosts"

    def create(self, scope: str, socket: Path) -> None:
        self._hosts.mkdir(parents=True, exist_ok=True)
        replace_file(self.used, f"{scope} ".encode() + os.fsencode(socket))
        if not self.host_conf.exists():
            # Without this, glibc gives only a name's first address.
            replace_file(self.host_conf, b"multi on\n", mode=0o644)

    def last_use(self) -> tuple[str, Path] | None:
        with suppress(OSError, ValueError):
            scope, socket = os.fsdecode(self.used.read_bytes()).split(" ", 1)
            return scope, Path(socket)
        return None

    def hosts(self, uid: str) -> Path:
        return self._hosts / uid

    def tasks(self) -> list[str]:
        return [path.name for path in state_files(self._hosts)]

    def share_ports(self, lock: Path) -> None:
        """Take turns at the published ports with the other agents that have the same address."""
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            self.ports_lock.symlink_to(os.path.relpath(lock.resolve(), self.directory.resolve()))
