"""Gives a container its link: a routed veth with one address, no ARP and no IPv6."""

import asyncio
import ctypes
import os
import re
import socket
import subprocess
from collections.abc import Collection, Generator
from contextlib import ExitStack, contextmanager, suppress

from covey.agent.network.base import NetworkUnavailable
from covey.agent.network.mesh import programs
from covey.agent.network.mesh.host import Host, batch, set_sysctl, tune_link
from covey.agent.network.mesh.layout import TASK_PREFIX, Layout, hardware_address, task_link
from covey.agent.network.mesh.routes import additions, task_facts

_CLONE_NEWNET = 0x4000_0000
_GONE = "its container has ended"


class TaskLinks:
    """Remembers each link's container, so as to make the link again if it is deleted."""

    def __init__(self) -> None:
        self._containers: dict[str, tuple[str, int]] = {}

    async def connect(self, layout: Layout, address: str, container: str, pid: int) -> None:
        self._containers.pop(address, None)
        await _make_link(layout, address, container, pid)
        self._containers[address] = container, pid

    async def repair(self, layout: Layout, addresses: Collection[str], host: Host) -> bool:
        """Mend the links of these addresses, and delete the rest. Returns whether one was made."""
        names = {task_link(address): address for address in addresses}
        lines: list[str] = []
        for name, found in host.links.items():
            if name in names:
                tune_link(name)
                lines += [f"link set {name} up"] * ("UP" not in found["flags"])
                lines += additions(set(task_facts(layout, names[name])) - host.facts)
            elif name.startswith(TASK_PREFIX):
                lines.append(f"link delete {name}")
        await batch(lines, check=False)  # A link goes whenever its container does.
        made = False
        self._containers = {a: held for a, held in self._containers.items() if a in addresses}
        for link, address in names.items():
            container, _, pid = host.links.get(link, {}).get("ifalias", "").rpartition(":")
            if pid.isdecimal():
                self._containers.setdefault(address, (container, int(pid)))
            if address in self._containers and not link_exists(link):
                with suppress(NetworkUnavailable):  # Most often, the container has ended.
                    await self.connect(layout, address, *self._containers[address])
                    made = True
        return made


async def _make_link(layout: Layout, address: str, container: str, pid: int) -> None:
    """It may be repeated, and then completes what is missing."""
    if not re.fullmatch(r"\w{0,128}", container):
        raise NetworkUnavailable(f"{container!r} is not a container's id")
    try:
        await asyncio.to_thread(_connect, layout, address, container, pid)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NetworkUnavailable(f"cannot make its link: {error}") from None


def _connect(layout: Layout, address: str, container: str, pid: int) -> None:
    link, gateway = task_link(address), layout.gateway
    with _namespace_of(container, pid) as namespace:
        with _inside(namespace):
            made = link_exists("eth0")
        lines: list[str] = []
        if not made:
            lines += [f"link delete {link}"] * link_exists(link)  # An earlier container's.
            lines.append(
                f"link add {link} address {hardware_address(gateway)} {_options(layout)} type veth "
                f"peer name eth0 address {hardware_address(address)} {_options(layout)} "
                f"netns /proc/self/fd/{namespace}"
            )
        elif not link_exists(link):
            raise NetworkUnavailable("its container is on another network already")
        # The alias tells the next agent whose link it is, should it have to make it again.
        lines.append(f"link set {link} alias {container}:{pid:d} up")
        lines += additions(task_facts(layout, address))
        _ip(lines, namespace)
        tune_link(link)
        with _inside(namespace):
            set_sysctl("ipv6/conf/eth0/disable_ipv6", "1")
            _ip(
                [
                    "link set lo up",
                    "link set eth0 up",
                    f"address replace {address}/32 dev eth0",
                    f"neighbour replace {gateway} dev eth0 lladdr {hardware_address(gateway)}",
                    f"route replace {gateway} dev eth0",
                    f"route replace default via {gateway} dev eth0",
                ]
            )


def _options(layout: Layout) -> str:
    # A queue for each processor would be made, and removed again, at some cost.
    return f"mtu {layout.mtu} numtxqueues 1 numrxqueues 1"


def link_exists(name: str) -> bool:
    try:
        return bool(socket.if_nametoindex(name))
    except OSError:
        return False


def _ip(lines: list[str], *descriptors: int) -> None:
    """Not by `programs.run`: the program must start from this thread, in its namespace."""
    done = subprocess.run(
        [programs.find("ip"), "-force", "-batch", "-"],
        input="\n".join(lines) + "\n",
        capture_output=True,
        text=True,
        pass_fds=descriptors,
        timeout=30,
    )
    # An earlier container's link may go by itself just before it is deleted.
    excused = lines[0].startswith("link delete") and done.stderr.strip().endswith("failed -:1")
    if done.returncode and not excused:
        raise programs.ProgramFailed(f"ip failed: {' '.join(done.stderr.split())[:400]}")


@contextmanager
def _namespace_of(container: str, pid: int) -> Generator[int]:
    """An open folder in /proc stays with its process, so a pid that is reused cannot mislead."""
    with ExitStack() as stack:

        def opened(path: str, folder: int | None = None) -> int:
            descriptor = os.open(path, os.O_RDONLY, dir_fd=folder)
            stack.callback(os.close, descriptor)
            return descriptor

        try:
            process = opened(f"/proc/{pid:d}")
            cgroups = os.read(opened("cgroup", process), 65536)
            namespace = opened("ns/net", process)
        except (FileNotFoundError, ProcessLookupError):
            raise NetworkUnavailable(_GONE) from None
        own = os.path.samestat(os.fstat(namespace), os.stat("/proc/thread-self/ns/net"))
        if own or container.encode() not in cgroups:
            raise NetworkUnavailable(_GONE)
        yield namespace


@contextmanager
def _inside(namespace: int) -> Generator[None]:
    """Only this thread moves."""

    def enter(descriptor: int) -> None:
        if ctypes.CDLL(None, use_errno=True).setns(descriptor, _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    with open("/proc/thread-self/ns/net", "rb") as home:
        enter(namespace)
        try:
            yield
        finally:
            enter(home.fileno())
