"""The Engine back end's part of an agent's `network` directory."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from covey.agent.network.hosts import HOST_CONF
from covey.common.files import replace_file


class EngineFiles:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.root = directory / "engine"
        self.used = self.root / "used"
        """The cluster's label and the Engine's socket, once networks may exist."""
        self.ports_lock = directory / "ports.lock"
        self.faults = directory / "faults"
        """A line for each fault and warning, which `covey dev` prints."""
        self._tasks = self.root / "tasks"

    def create(self, scope: str, socket: Path) -> None:
        self._tasks.mkdir(parents=True, exist_ok=True)
        replace_file(self.used, f"{scope} ".encode() + os.fsencode(socket))

    def last_use(self) -> tuple[str, Path] | None:
        with suppress(OSError, ValueError):
            scope, socket = os.fsdecode(self.used.read_bytes()).split(" ", 1)
            return scope, Path(socket)
        return None

    def hosts(self, uid: str) -> Path:
        return self._tasks / uid / "hosts"

    def create_task(self, uid: str, hosts: bytes) -> dict[str, Path]:
        """Return the files to mount. Those that exist may be mounted already, so they are kept."""
        directory = self._tasks / uid
        directory.mkdir(exist_ok=True)
        contents = {"hosts": hosts, "host.conf": HOST_CONF}
        for name, content in contents.items():
            if not (directory / name).exists():
                replace_file(directory / name, content, mode=0o644)
        return {f"/etc/{name}": directory / name for name in contents}

    def load_rules(self, uid: str) -> str:
        """Those that the task's container has."""
        with suppress(FileNotFoundError):
            return (self._tasks / uid / "rules").read_text()
        return ""

    def save_rules(self, uid: str, rules: str) -> None:
        with suppress(FileNotFoundError):  # The task has ended.
            replace_file(self._tasks / uid / "rules", rules.encode())

    def remove_task(self, uid: str) -> None:
        shutil.rmtree(self._tasks / uid, ignore_errors=True)

    def tasks(self) -> list[str]:
        return [path.name for path in self._tasks.iterdir()]

    def load_faults(self) -> list[str]:
        with suppress(OSError):
            return self.faults.read_text().splitlines()
        return []

    def share_ports(self, lock: Path) -> None:
        """Take turns at the published ports with the other agents that have the same address."""
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            self.ports_lock.symlink_to(os.path.relpath(lock.resolve(), self.directory.resolve()))
