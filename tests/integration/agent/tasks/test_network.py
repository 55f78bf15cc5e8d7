"""Tasks that join the network: real containers and processes, on back ends that only record."""

import asyncio
import os
import subprocess
import sys

import pytest

from covey.agent.network.base import HostPort, NetworkUnavailable
from covey.common.background import cancel
from covey.schemas.objects.network import Backend, TaskNetwork
from covey.schemas.objects.task import Cause, TaskState
from tests.support.agent.network import Network, table
from tests.support.agent.node import FOREVER, sh
from tests.support.docker.engine import (
    built_image,
    containers,
    derived_image,
    engine_client,
    file,
)
from tests.support.paths import ROOT
from tests.support.waiting import until

COUNTED = f"echo once >> /covey/task/starts; {FOREVER}"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="mounts need root")


class NetworkedNode:
    def __init__(self, node, image):
        self.node, self.image, self.network = node, image, Network(node.directory)
        self.mesh, self._running = self.network.mesh, None

    async def start(self, mode="auto"):
        self.node.options["network"] = manager = self.network.new_manager(mode)
        await self.node.start()
        await manager.open()
        self._running = asyncio.create_task(manager.run())
        self.network.send(table())

    async def stop(self):
        await self.node.stop()
        await cancel(self._running)

    def assign(self, uid, command, task=None, **fields):
        command = sh(command) if isinstance(command, str) else command
        self.node.assign(uid, command, task={"image": self.image} | (task or {}), **fields)

    async def output(self, uid, command, task=None):
        self.assign(uid, command, task)
        report = await self.node.finished(uid)
        assert report.state is TaskState.COMPLETED, (report, await self.node.log(uid))
        return await self.node.log(uid)

    async def at_gate(self, uid, task=None, **fields):
        self.mesh.held.add("connect")
        self.assign(uid, COUNTED, task, **fields)
        await self.node.reaches(uid, lambda report: report.reason == "joining the network")


@pytest.fixture
async def joined(idle_node, docker_socket, busybox_image):
    idle_node.options["docker_socket"] = str(docker_socket)
    joined = NetworkedNode(idle_node, busybox_image)
    await joined.start()
    yield joined
    await joined.stop()


async def test_a_program_and_its_sidecar_start_only_once_their_container_is_connected(joined):
    node, show = joined.node, "readlink /proc/self/ns/net; hostname; cat /etc/resolv.conf"
    sidecar = {"image": joined.image, "command": sh(f"{show}; {FOREVER}")}
    await joined.at_gate("a", {"sidecars": {"side": sidecar}})
    assert node.report("a").state is TaskState.STARTING
    assert not node.file("a", "starts").exists()
    assert node.supervisor.drivers.docker.observe("a.side") is None

    joined.mesh.held.clear()
    report = await node.ready("a")
    assert report.network == TaskNetwork(backend=Backend.MESH, address="10.200.1.2")
    assert await node.written("a", "starts") == ["once"]
    expected = [os.readlink(f"/proc/{report.pid}/ns/net"), "web-1", "search default.covey"]

    async def sidecar_agrees():
        return await node.log("a", sidecar="side") == expected

    await until(sidecar_agrees)
    joined.assign("a", COUNTED, run=False)
    await until(lambda: not joined.mesh.attachments)
    assert node.report("a").state is TaskState.STOPPED


async def test_the_gate_leaves_a_program_as_the_engine_would_start_it(joined):
    env = {"a.b": "1", "LD_LIBRARY_PATH": "/nowhere"}
    lines = await joined.output("a", ["env"], {"env": env, "user": "app", "readOnly": True})
    assert {"a.b=1", "LD_LIBRARY_PATH=/nowhere"} <= set(lines)
    script = "echo $PPID; httpd -p 127.0.0.1:80 && ls /sys/class/net"
    assert await joined.output("b", script, {"user": "app"}) == ["1", "lo"]
    joined.assign("c", "exit 7")
    assert (await joined.node.finished("c")).exit_code == 7


async def test_an_images_own_init_is_process_1(joined, docker_socket):
    with built_image(docker_socket, files={"init": file("#!/bin/sh\necho $$", 0o755)}) as image:
        assert await joined.output("a", ["/init"], {"image": image}) == ["1"]


async def test_the_images_entrypoint_and_command_are_resolved(joined, docker_socket):
    config = {"Entrypoint": ["echo", "entry"], "Cmd": ["default"]}
    cases = [
        ({}, [], "entry default"),
        ({}, ["given"], "entry given"),
        ({"entrypoint": ["echo", "own"]}, [], "own"),
        ({"entrypoint": []}, ["echo", "bare"], "bare"),
    ]
    with derived_image(docker_socket, joined.image, **config) as image:
        for number, (task, command, expected) in enumerate(cases):
            assert await joined.output(f"t{number}", command, task | {"image": image}) == [expected]


@pytest.mark.parametrize("env", [{}, {"LD_PRELOAD": "/none.so"}], ids=["plain", "preload"])
async def test_a_program_that_cannot_run_is_named(joined, env):
    cases = {
        "nope": "No such file or directory",
        "/etc/passwd": "Permission denied",
        "-c": "No such file or directory",
    }
    for number, (program, problem) in enumerate(cases.items()):
        joined.assign(f"t{number}", [program, "true"], {"env": env})
        report = await joined.node.finished(f"t{number}")
        assert (report.cause, report.reason) == (Cause.START, f"cannot run {program}: {problem}")


async def test_an_images_preloaded_library_reaches_its_programs_but_not_the_gate(
    joined, docker_socket
):
    wanted, node = '[ "$LD_PRELOAD" = /broken.so ]', joined.node
    preloads = {"etc/ld.so.preload": file("/also-broken.so\n")}
    health = {"Test": ["CMD-SHELL", wanted], "Interval": 50_000_000}
    with (
        built_image(docker_socket, "ENV LD_PRELOAD=/broken.so", files=preloads) as base,
        derived_image(docker_socket, base, Healthcheck=health) as image,
    ):
        joined.assign("a", f"echo $LD_PRELOAD > /covey/task/seen; {FOREVER}", {"image": image})
        await node.ready("a")
        assert await node.written("a", "seen") == ["/broken.so"]
        assert await node.log("a") == []  # The gate's loader would have complained.
        assert await (await node.supervisor.attach("a", None, sh(wanted), None)).read() == 0


async def test_a_manifests_own_resolv_conf_wins(joined, tmp_path):
    (own := tmp_path / "own.conf").write_text("mine\n")
    task = {"volumes": [{"host": str(own), "path": "/etc/resolv.conf"}]}
    assert await joined.output("a", "cat /etc/resolv.conf", task) == ["mine"]


async def test_a_task_that_is_stopped_at_its_gate_ends_at_once_and_never_runs(joined):
    stop = {"stop": {"signal": "SIGWINCH", "grace": "10m"}}
    await joined.at_gate("a", stop)
    joined.assign("a", COUNTED, stop, run=False)
    joined.mesh.held.clear()
    assert (await joined.node.finished("a")).state is TaskState.STOPPED
    assert not joined.node.file("a", "starts").exists()


async def test_a_container_that_cannot_be_connected_fails_as_the_nodes_fault(joined):
    joined.mesh.errors["connect"] = NetworkUnavailable("no more links")
    joined.assign("a", COUNTED)
    report = await joined.node.finished("a")
    assert report.cause is Cause.NODE
    assert report.reason == "cannot join it to the network: no more links"
    assert not joined.node.file("a", "starts").exists()


async def test_the_next_agent_lets_in_a_container_that_waits_at_its_gate(joined):
    await joined.at_gate("a")
    await joined.stop()
    await joined.start()
    assert joined.node.report("a").state is TaskState.STARTING
    assert not joined.node.file("a", "starts").exists()
    joined.mesh.held.clear()
    assert (await joined.node.ready("a")).network.address == "10.200.1.2"
    assert await joined.node.written("a", "starts") == ["once"]


async def test_a_container_that_is_started_again_does_not_run_without_its_network(
    joined, docker_socket
):
    joined.assign("restarted", COUNTED)
    await joined.node.written("restarted", "starts")
    await joined.stop()
    [found] = containers(docker_socket, "covey.uid=restarted")
    with engine_client(docker_socket) as engine:
        engine.post(f"/containers/{found['Id']}/restart?t=0").raise_for_status()
        assert engine.post(f"/containers/{found['Id']}/wait").json()["StatusCode"]
    await joined.start()
    assert (await joined.node.finished("restarted")).state is TaskState.FAILED
    assert await joined.node.written("restarted", "starts") == ["once"]


async def test_a_container_outside_the_nodes_new_subnet_is_replaced(joined):
    joined.assign("a", FOREVER)
    await joined.node.ready("a")
    joined.network.send(table("10.64.0.0/24"))
    report = await joined.node.finished("a")
    assert (report.state, report.reason) == (
        TaskState.ORPHANED,
        "its node has left the mesh, or has a new subnet",
    )
    joined.assign("b", FOREVER)
    assert (await joined.node.ready("b")).network.address == "10.64.0.2"


async def test_ports_are_on_the_node_only_while_something_asks_for_them(joined, free_port):
    fixed, dynamic = free_port(), free_port()
    task = {"ports": {"admin": {"host": fixed, "container": 81}, "http": {"container": 80}}}
    ports = {"admin": fixed, "http": dynamic}
    admin = HostPort(host=fixed, container=81, protocol="tcp", address="127.0.0.1")
    http = HostPort(host=dynamic, container=80, protocol="tcp", address="127.0.0.1")
    async with await asyncio.start_server(print, "127.0.0.1", dynamic):  # It is no obstacle.
        joined.assign("a", FOREVER, task, ports=ports)
        assert (await joined.node.ready("a")).network.private == {"http": 80}
    assert joined.mesh.attachments["a"].ports == (admin,)
    for exposed, expected in [(("http",), (admin, http)), (None, (admin,))]:
        joined.assign("a", FOREVER, task, ports=ports, exposed=exposed)
        await until(lambda expected=expected: joined.mesh.attachments["a"].ports == expected)
        assert bool(joined.node.report("a").network.private) != bool(exposed)


async def test_a_task_of_an_earlier_release_keeps_its_port_and_its_check(joined, free_port):
    node, port = joined.node, free_port()
    check = {"tcp": True, "interval": "50ms", "failures": 1}
    task = {"ports": {"http": {"container": 80}}, "check": check}
    await joined.stop()
    node.options["network"] = None
    await node.start()
    joined.assign("a", "exec httpd -f", task, ports={"http": port})
    before = await node.ready("a")
    await node.stop()
    await joined.start()
    joined.assign("a", "exec httpd -f", task, ports={"http": port})
    await joined.output("b", "sleep 0.2")
    assert node.report("a") == before
    assert before.network is None


async def test_a_process_does_not_wait_for_the_engines_networks(joined):
    await joined.stop()
    await joined.start("engine")
    joined.node.assign("a", sh(FOREVER), service="unknown")
    assert (await joined.node.ready("a")).network == TaskNetwork(backend=Backend.ENGINE)
    assert not joined.network.engine.calls


@needs_root
async def test_processes_and_containers_on_the_hosts_network_get_the_resolver(joined):
    with open("/etc/resolv.conf") as own:
        before = own.read()
    tasks = [{"image": None}, {"image": None, "user": "nobody"}, {"network": {"mode": "host"}}]
    for number, task in enumerate(tasks):
        lines = await joined.output(f"t{number}", "cat /etc/resolv.conf", task)
        assert lines == ["search default.covey"]
    with open("/etc/resolv.conf") as own:
        assert own.read() == before


_REPLACED = """
import asyncio, os, sys
from pathlib import Path
from covey.agent.network.base import NetworkSetup
from tests.support.agent.driver import LONG, opened
from tests.support.waiting import until

async def main(directory):
    (source := directory / "ours").write_text("ours")
    async with opened(directory / "agent") as rig:
        await rig.running("a", setup=NetworkSetup(files={"/etc/resolv.conf": source}))

        async def has_ours():
            return not await rig.driver.execute("a", ["grep", "ours", shown], LONG)

        shown = f"/proc/{rig.driver.observe('a').pid}/root/etc/resolv.conf"
        assert await has_ours()
        for path in (os.path.realpath("/etc/resolv.conf"), "/etc/resolv.conf"):
            Path("/etc/new").write_text("newer")
            os.rename("/etc/new", path)
            await until(has_ours)
            assert Path("/etc/resolv.conf").read_text() == "newer"

asyncio.run(main(Path(sys.argv[1])))
"""


@needs_root
def test_a_process_keeps_the_resolver_when_the_node_replaces_its_own(tmp_path):
    own_etc = "mount -t tmpfs etc /etc && touch /etc/stub && ln -s stub /etc/resolv.conf"
    script = f'{own_etc} && exec "$@"'
    command = ["unshare", "--mount", *sh(script), "sh", sys.executable, "-c", _REPLACED, tmp_path]
    subprocess.run(command, cwd=ROOT, check=True, timeout=90)
