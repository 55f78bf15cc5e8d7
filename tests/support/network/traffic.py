"""Real traffic from a machine or a container, to the server of peer.c."""

import socket
import subprocess
import tempfile
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tests.support.waiting import eventually

REFUSED, NO_SUCH_NAME = "error: refused", "error: no such name"
_ALL_PROTOCOLS = 3


class Answer(NamedTuple):
    server: str
    """Its host name."""
    client: str
    """The address that it saw."""
    text: str


def attempt(place, host, port=80, text="hello"):
    """What `peer ask` prints."""
    return place.attempt("peer", "ask", host, port, text).stdout.strip()


def ask(place, host, port=80, text="hello"):
    """The answer to the first try."""
    return Answer(*place.run("peer", "ask", host, port, text).split(" ", 2))


def reach(place, host, port=80, timeout=30):
    """The first answer. A node may learn of a change a moment after the API shows it."""
    last = []

    def answers():
        last[:] = [attempt(place, host, port)]
        return last[0].endswith(" hello")

    with suppress(AssertionError):
        eventually(answers, timeout)
    assert last[0].endswith(" hello"), f"{host}:{port} still gives {last[0]!r}"
    return Answer(*last[0].split(" ", 2))


def servers(place, host, port=80, tries=40):
    """The host names that answer, and each error."""
    loop = f'for _ in $(seq {tries}); do peer ask "$0" {port}; done; true'
    return {_outcome(line) for line in place.run("sh", "-c", loop, host).splitlines()}


def _outcome(line):
    return line if line.startswith("error") else line.split()[0]


def resolve(place, host):
    done = place.attempt("peer", "resolve", host)
    assert done.returncode == 0 or done.stdout.strip() == NO_SUCH_NAME, done
    return set() if done.returncode else set(done.stdout.split())


class Load:
    """A new lookup and a new connection every few milliseconds, while its context lasts."""

    def __init__(self, place, host, port=80, pause_ms=5):
        self._place, self._arguments = place, (host, port, pause_ms)

    def __enter__(self):
        self._file = tempfile.TemporaryFile()
        streams = {"stdin": subprocess.PIPE, "stdout": self._file}
        self._process = self._place.popen("peer", "load", *self._arguments, **streams)
        self.await_more()
        return self

    def __exit__(self, *_):
        with self._file:
            self._process.communicate()
            self._last = self.outcomes()

    def outcomes(self):
        """How often each server has answered, and how often each error has come."""
        if self._file.closed:
            return self._last
        *lines, _unfinished = Path(f"/proc/self/fd/{self._file.fileno()}").read_text().split("\n")
        return Counter(map(_outcome, lines))

    def errors(self):
        return {what: count for what, count in self.outcomes().items() if what.startswith("error")}

    def await_more(self, count=20):
        wanted = self.outcomes().total() + count
        eventually(lambda: self.errors() or self.outcomes().total() >= wanted, 60)


class Flow(socket.socket):
    """One TCP connection, or one UDP socket, that lasts while things change."""

    def __init__(self, place, address, port=80, *, udp=False, source_port=0):
        with place.network():
            super().__init__(type=socket.SOCK_DGRAM if udp else socket.SOCK_STREAM)
        self.settimeout(10)
        self.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.bind(("", source_port))
        try:
            self.connect((address, port))
        except OSError:
            self.close()
            raise

    def ask(self, text="hello"):
        self.send(text.encode())
        return Answer(*self.recv(65536).decode().split(" ", 2))

    def server(self, timeout=0.2):
        """Who answers now, or None."""
        self.settimeout(timeout)
        with suppress(OSError):
            return self.ask().server


class Capture:
    """Every frame on a machine's link, as the router sees it, while the context lasts."""

    def __init__(self, machine):
        self._machine, self.frames = machine, []

    def __enter__(self):
        with self._machine.lan.router.network():
            self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
            self._socket.bind((self._machine.name, _ALL_PROTOCOLS))
        self._socket.settimeout(0.1)
        self._ending = False
        self._reader = threading.Thread(target=self._read)
        self._reader.start()
        return self

    def _read(self):
        while True:
            ending = self._ending
            try:
                self.frames.append(self._socket.recv(1 << 17))
            except TimeoutError:
                if ending:
                    return

    def __exit__(self, *_):
        self._ending = True
        self._reader.join()
        self._socket.close()

    def holds(self, data):
        return any(data in frame for frame in self.frames)

    def bytes_to(self, other):
        address = socket.inet_aton(other.address)
        return sum(len(frame) for frame in self.frames if frame[30:34] == address)
