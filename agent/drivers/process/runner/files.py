"""Where the runner keeps its files, and its sockets."""

import os
import socket
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

_LONGEST_SOCKET_PATH = 100


class RunnerFiles:
    """The runner's part of an agent's directory."""

    def __init__(self, agent_directory: Path) -> None:
        self.agent_directory = agent_directory.absolute()
        self.root = self.agent_directory / "runner"
        self.lock = self.root / "lock"
        self.pid = self.root / "pid"
        self.socket = self.root / "socket"
        self.attach_socket = self.root / "attach"
        self.own_log = self.root / "runner.log"
        self.runs = self.root / "runs"
        self.logs = self.root / "logs"
        self.leases = self.root / "leases"
        self.signalled = self.root / "signalled"

    @property
    def successor(self) -> "RunnerFiles":
        """The files of the runner that takes new tasks while this outdated one runs."""
        return RunnerFiles(self.root / "successor")

    def create(self) -> None:
        # The mode keeps other users from the socket, through which any command can be run.
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.runs.mkdir(exist_ok=True)
        self.logs.mkdir(exist_ok=True)
        self.signalled.mkdir(exist_ok=True)

    def listen(self, address: Path | None = None) -> socket.socket:
        """Bind a socket afresh. Only the holder of the lock may."""
        address = address or self.socket
        address.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener, _short_path(address) as path:
            listener.bind(path)
            listener.listen()
            return listener.dup()

    def connect(self, address: Path | None = None) -> socket.socket:
        address = address or self.socket
        with socket.socket(socket.AF_UNIX) as connection, _short_path(address) as path:
            connection.setblocking(False)
            connection.connect(path)
            return connection.dup()


@contextmanager
def _short_path(path: Path) -> Generator[str]:
    """Another name for `path`, short enough for a Unix socket's address."""
    if len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH:
        yield str(path)
    elif os.path.isdir("/proc/self/fd"):
        parent = os.open(path.parent, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{parent}/{path.name}"
        finally:
            os.close(parent)
    else:
        from tempfile import TemporaryDirectory

        with TemporaryDirectory(dir="/tmp") as holder:
            os.symlink(path.parent, f"{holder}/d")
            yield f"{holder}/d/{path.name}"


def receive(peer: socket.socket, most: int) -> bytes | None:
    """Return what has arrived, or None if nothing has. It is empty once the peer is gone."""
    try:
        return peer.recv(most)
    except BlockingIOError:
        return None
    except OSError:
        return b""
