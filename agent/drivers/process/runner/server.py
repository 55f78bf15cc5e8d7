"""The runner's side of its socket: lines of JSON, to and from one agent at a time.

The agent first gets every run, and then each run again whenever it changes. A command that has
an `id` is answered with that id. A start that finds no valid lease is `put_off`.
"""

import json
import socket
from collections.abc import Callable
from functools import partial

from covey.agent.drivers.process.runner.files import RunnerFiles, receive
from covey.agent.drivers.process.runner.isolation.directory import Link
from covey.agent.drivers.process.runner.isolation.environment import ProcessSpec
from covey.agent.drivers.process.runner.loop import Loop, guarded
from covey.agent.drivers.process.runner.state import PROTOCOL, Message, ProcessRun, encode
from covey.agent.drivers.process.runner.tasks import Tasks


class Connection:
    def __init__(
        self, loop: Loop, peer: socket.socket, handle: Callable[["Connection", bytes], None]
    ) -> None:
        self._loop = loop
        self._peer = peer
        self._handle = handle
        self._received = b""
        self._unsent = bytearray()
        self._blocked = False
        self._open = True
        peer.setblocking(False)
        loop.watch(peer.fileno(), self._on_ready)

    def send(self, message: Message) -> None:
        if self._open:
            self._unsent += encode(message) + b"\n"
            self._flush()

    def close(self) -> None:
        """Handle the agent's last requests first, so that the next agent sees their results."""
        while self._open and self._receive():
            pass
        self._shut()

    def _on_ready(self) -> None:
        self._flush()
        self._receive()

    def _flush(self) -> None:
        try:
            if self._unsent:
                del self._unsent[: self._peer.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # The agent is gone, but its last commands are still to be read.
        if self._blocked != bool(self._unsent):
            self._blocked = bool(self._unsent)
            self._loop.watch(self._peer.fileno(), self._on_ready, writing=self._blocked)

    def _receive(self) -> bool:
        if (data := receive(self._peer, 16 * 1024)) is None:
            return False
        if not data:
            self._shut()
            return False
        *lines, self._received = (self._received + data).split(b"\n")
        for line in lines:
            guarded(partial(self._handle, self, line))
        return True

    def _shut(self) -> None:
        if self._open:
            self._open = False
            self._loop.unwatch(self._peer.fileno())
            self._peer.close()


class Server:
    def __init__(self, files: RunnerFiles, loop: Loop, listener: socket.socket) -> None:
        self._loop = loop
        self._listener = listener
        self._agent: Connection | None = None
        self.tasks = Tasks(files, loop, self._publish)
        listener.setblocking(False)
        loop.watch(listener.fileno(), self._accept)
        attaching = files.listen(files.attach_socket)
        attaching.setblocking(False)
        loop.watch(attaching.fileno(), lambda: self.tasks.attach(attaching.accept()[0]))

    def _accept(self) -> None:
        peer, _ = self._listener.accept()
        if self._agent:
            self._agent.close()
        self._agent = Connection(self._loop, peer, self._handle)
        runs = [run._asdict() for run in self.tasks.runs.values()]
        self._agent.send({"runs": runs, "protocol": PROTOCOL, "enforces": self.tasks.enforces})

    def _publish(self, run: ProcessRun) -> None:
        if self._agent:
            self._agent.send({"run": run._asdict()})

    def _handle(self, agent: Connection, line: bytes) -> None:
        request = json.loads(line)
        tasks, uid = self.tasks, request["uid"]
        match request["verb"]:
            case "start":
                rule, leased = (request["signal"], request["grace"]), request.get("leased", False)
                if not tasks.start(uid, _spec_of(request), *rule, leased=leased):
                    agent.send({"put_off": uid})
            case "configure":
                tasks.configure(uid, request["signal"], request["grace"])
            case "stop":
                tasks.stop(uid, request["delay"])
            case "execute":
                tasks.execute(
                    uid,
                    request["command"],
                    request["timeout"],
                    lambda outcome: agent.send({"id": request["id"], **outcome._asdict()}),
                )
            case "remove":
                guarded(partial(tasks.remove, uid))
                agent.send({"id": request["id"]})
            case verb:
                raise ValueError(f"unknown verb {verb!r}")


def _spec_of(request: Message) -> ProcessSpec:
    return ProcessSpec(
        command=request["command"],
        env=request["env"],
        directory=request["cwd"],
        user=request.get("user"),
        working_dir=request.get("working_dir"),
        links=[Link(*link) for link in request.get("links", ())],
        limits=request.get("limits", {}),
        best_effort=request.get("best_effort", False),
        resolv_conf=request.get("resolv_conf"),
        interactive=request.get("interactive", False),
        terminal=request.get("terminal"),
    )
