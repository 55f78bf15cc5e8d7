"""A dev cluster's directory: who owns it, and what it says about the running cluster."""

import fcntl
import json
import os
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from covey.cli.dev.children import ProcessId
from covey.common.files import write_private
from covey.schemas import CoveyError


class DevDirectory:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.logs = root / "logs"
        self._client = root / "client.yaml"
        self._cluster = root / "cluster.json"
        self._children = root / "children.json"
        self._written: dict[Path, object] = {}

    def region(self, name: str) -> Path:
        return self.root / "regions" / name

    def node(self, region: str, name: str) -> Path:
        return self.region(region) / "nodes" / name

    def all_nodes(self) -> list[Path]:
        """Those of earlier runs too."""
        return sorted(self.root.glob("regions/*/nodes/*"))

    @contextmanager
    def locked(self) -> Generator[None]:
        """The kernel frees the lock when this process ends, however it ends."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.root / "dev.lock").open("a+") as lock:
            lock.seek(0)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise CoveyError(
                    f"covey dev is already running in {self.root} (pid {lock.read()}); "
                    "for a second cluster, add --dir DIR --port 0"
                ) from None
            lock.truncate(0)
            lock.write(str(os.getpid()))
            lock.flush()
            yield

    def publish(self, client: object, cluster: object) -> None:
        self._write(self._client, client)
        self._write(self._cluster, cluster)

    def unpublish(self) -> None:
        """The two files exist only while they describe a cluster that is up."""
        self._cluster.unlink(missing_ok=True)
        self._client.unlink(missing_ok=True)

    def record_children(self, groups: list[list[ProcessId]]) -> None:
        """In the order in which the next run should end them, if this one is killed."""
        self._write(self._children, groups)

    def recorded_children(self) -> list[list[ProcessId]]:
        try:
            groups = json.loads(self._children.read_bytes())
            return [[ProcessId(*entry) for entry in group] for group in groups]
        except (OSError, ValueError, TypeError):
            return []

    def _write(self, path: Path, content: object) -> None:
        if self._written.get(path) != content:
            write_private(path, json.dumps(content, indent=2) + "\n")
            self._written[path] = content
