"""Machines that run only a `MeshBackend`, and bare network namespaces that stand in for tasks.

As a program, it serves one back end's methods on its standard streams.
"""

import asyncio
import pickle
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from covey.agent.network.base import Attachment, NetworkUnavailable
from covey.agent.network.mesh.backend import MeshBackend
from covey.agent.network.metrics import REPAIRS
from covey.agent.network.table import Changed, Table
from covey.schemas.network import Member, Peer, ServiceRecord, TableChange
from covey.schemas.objects.network import Backend, NetworkConfig
from tests.support.network.machine import OUTSIDE, Lan, Machine, Place
from tests.support.waiting import eventually

PROGRAMS = ("nft", "wg", "wireguard-go", "conntrack", "dnsmasq", "iptables", "tcpdump", "busybox")
KINDS = {"tcp": socket.SOCK_STREAM, "udp": socket.SOCK_DGRAM}


class Sockets:
    """For a `Place`. A server answers each message with its name and the client's address."""

    def socket(self, protocol="tcp", family=socket.AF_INET):
        with self.network():
            made = socket.socket(family, KINDS[protocol])
        made.settimeout(3)
        self.lan.sockets.append(made)
        return made

    def serve(self, port, address="0.0.0.0"):
        """Returns the TCP and the UDP socket."""
        tcp, udp = self.socket(), self.socket("udp")
        tcp.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        for each in (tcp, udp):
            each.bind((address, port))
            each.settimeout(None)
        tcp.listen(128)

        def answer(connection, client):
            with connection:
                while data := connection.recv(65536):
                    connection.sendall(data if data[0] else f"{self.name} {client[0]}".encode())

        def accept():
            while True:
                _in_thread(answer, *tcp.accept())

        def receive():
            while client := udp.recvfrom(65536)[1]:
                udp.sendto(f"{self.name} {client[0]}".encode(), client)

        _in_thread(accept)
        _in_thread(receive)
        return tcp, udp

    def dial(self, address, port, protocol="tcp", timeout=3, source=None):
        made = self.socket(protocol, socket.AF_INET6 if ":" in address else socket.AF_INET)
        made.settimeout(timeout)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if source:
            made.bind(source)
        made.connect((address, port))
        return made

    def ask(self, *target, **options):
        """The answer, or `refused` or `silence`."""
        return _outcome(lambda: _ask_once(self.dial(*target, **options)))


def ask(connection):
    return _outcome(lambda: connection.send(b"\0") and connection.recv(200).decode())


def echoes(connection, size=200_000):
    """Whether full-size packets pass both ways."""
    sent, received = b"x" * size, b""
    with connection:
        connection.sendall(sent)
        while len(received) < size and (data := connection.recv(size)):
            received += data
    return received == sent


def _ask_once(connection):
    with connection:
        return ask(connection)


def _outcome(attempt):
    try:
        return attempt()
    except TimeoutError:
        return "silence"
    except OSError:
        return "refused"


def _in_thread(job, *arguments):
    def run():
        with suppress(OSError):
            job(*arguments)

    threading.Thread(target=run, daemon=True).start()


def close(*sockets):
    """A thread that waits on a socket keeps it open, unless it is shut down."""
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()


class Outsider(Machine, Sockets):
    pass


class Namespace(Place, Sockets):
    """A network namespace on a machine, with nothing in it yet."""

    def __init__(self, machine, name):
        self.lan, self.name, self.env = machine.lan, name, machine.env
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = machine.popen("unshare", "--net", "sh", "-c", "echo $$; exec cat", **pipes)
        self.pid = int(self._process.stdout.readline())
        self.proc = machine.path(f"/proc/{self.pid}")
        self.lan.namespaces.append(self)

    def end(self):
        if self._process.returncode is None:
            self._process.communicate()


class MeshNode(Machine, Sockets):
    def __init__(self, mesh, number, address=None):
        super().__init__(mesh, f"node-{number}", f"192.0.2.{10 + number}")
        self.subnet, self.gateway = f"10.200.{number}.0/24", f"10.200.{number}.1"
        self.known_as, self.mtu = address or self.address, None
        self.attachments, self.agent, self.last_host = {}, None, 1

    def start_agent(self, directory="agent"):
        command = sys.executable, "-m", __name__, self.directory / directory / "network"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        env = self.env | {"PYTHONPATH": str(Path(__file__).parents[3])}
        with (self.directory / "agent.log").open("ab") as log:
            self.agent = subprocess.Popen(self.command(*command), env=env, stderr=log, **pipes)

    def open(self):
        self.call("open", self.name, self.known_as, self.mtu)

    def kill_agent(self):
        agent, self.agent = self.agent, None
        for process in psutil.Process(agent.pid).children():
            process.kill()
        agent.communicate()

    def restart_agent(self):
        if self.agent:
            self.kill_agent()
        self.start_agent()
        self.open()
        self.apply(self.lan.table.whole())

    def call(self, *request):
        pickle.dump(request, self.agent.stdin)
        self.agent.stdin.flush()
        if isinstance(answer := pickle.load(self.agent.stdout), Exception):
            raise answer
        return answer

    def apply(self, change=None, whole=False):
        """Returns the seconds that it took."""
        return self.call("apply", change or TableChange(), self.attachments, whole)

    def status(self):
        return self.call("status")

    def has_shaken_hands(self):
        """With every peer. Until then WireGuard holds packets back, for 5 s if a try is lost."""
        lines = self.run("wg", "show", "covey-wg", "latest-handshakes").splitlines()
        return all(int(line.split()[1]) for line in lines)

    def peer(self):
        status = self.status()
        fields = {"public_key": status.public_key, "mtu": status.mtu}
        return Peer(address=self.known_as, subnet=self.subnet, **fields)


class Mesh(Lan):
    """It plays the control plane. `prepare` gets each node before its agent starts."""

    def __init__(self):
        super().__init__()
        self.table, self.sockets, self.namespaces, self.nodes = Table(), [], [], []
        self.outside = Outsider(self, "outside", OUTSIDE).power_on()

    def start(self, count=2, prepare=lambda node: None, **config):
        self.nodes = [MeshNode(self, number + 1).power_on() for number in range(count)]
        for node in self.nodes:
            prepare(node)
            node.start_agent()
        for node in self.nodes:
            node.open()
        self.change(config=NetworkConfig(**config))
        self.change(peers={node.name: node.peer() for node in self.nodes})
        if self.table.config.encrypted:
            eventually(lambda: all(node.has_shaken_hands() for node in self.nodes))
        return self

    def change(self, **fields):
        self.table.apply(TableChange(**fields), Changed())
        return [node.apply(TableChange(**fields)) for node in self.nodes if node.agent]

    def service(self, key, **fields):
        """Creates or changes it, and returns its address."""
        address = f"10.204.0.{len(self.table.services) + 1}"
        new = ServiceRecord(address=address, allow_from=(key.partition("/")[0] + "/*",))
        record = replace(self.table.services.get(key, new), **fields)
        self.change(services={key: record})
        return record.address

    def task(self, node, service, *, ports=(), published=None):
        """A ready member that serves port 80."""
        if service not in self.table.services:
            self.service(service)
        node.last_host += 1
        address = f"{node.gateway.rpartition('.')[0]}.{node.last_host}"
        task = Namespace(node, f"{service}@{address}")
        task.node, task.address = node, address
        task.attachment = node.attachments[task.name] = Attachment(
            uid=f"task-{address}",
            backend=Backend.MESH,
            namespace=service.partition("/")[0],
            service=service,
            address=address,
            ports=ports,
        )
        node.apply()
        node.call("connect", task.attachment, "", task.pid)
        task.servers = task.serve(80)
        fields = {"address": address, "ready": True, "published": published or {}}
        self.change(members={task.name: Member(service=service, node=node.name, **fields)})
        return task

    def set_ready(self, task, ready):
        self.change(members={task.name: replace(self.table.members[task.name], ready=ready)})

    def end(self, task):
        """Its sockets here keep its namespace, and so its link, until the back end deletes that."""
        task.end()
        del task.node.attachments[task.name]
        self.change(members={task.name: None})

    def close(self):
        close(*self.sockets)
        for namespace in self.namespaces:
            namespace.end()
        for node in self.nodes:
            if node.agent:
                node.kill_agent()
        super().close()


class _Agent:
    def __init__(self, directory):
        self._directory, self._table, self._whole = directory, Table(), True

    async def open(self, node, address, mtu):
        self._directory.mkdir(parents=True, exist_ok=True)
        self._backend = MeshBackend(self._directory, node=node, address=address, mtu=mtu)
        await self._backend.open(lambda: None)
        self._running = asyncio.create_task(self._backend.run())

    async def apply(self, change, attachments, whole):
        changed, whole, self._whole = Changed(), whole or self._whole, True
        self._table.apply(change, changed)
        by_uid, started = {each.uid: each for each in attachments.values()}, time.perf_counter()
        await self._backend.apply(self._table, by_uid, None if whole else changed)
        self._whole = False
        return time.perf_counter() - started

    async def files(self, attachment):
        return (await self._backend.prepare(attachment)).files

    async def connect(self, *arguments):
        await self._backend.connect(*arguments)

    async def status(self):
        if self._running.done():
            self._running.result()
        return self._backend.status()

    async def repairs(self):
        return REPAIRS.collect()[0].samples[0].value

    async def leave(self):
        self._running.cancel()
        await asyncio.wait([self._running])
        await self._backend.leave()


async def _serve(agent):
    while True:
        method, *arguments = await asyncio.to_thread(pickle.load, sys.stdin.buffer)
        try:
            answer = await getattr(agent, method)(*arguments)
        except NetworkUnavailable as error:
            answer = error
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    asyncio.run(_serve(_Agent(Path(sys.argv[1]))))
