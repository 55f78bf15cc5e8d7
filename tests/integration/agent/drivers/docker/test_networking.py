"""What a container is called, what it is labelled with, and where its ports are."""

import json
import socket
from pathlib import Path

import pytest

from covey.agent.drivers.base import Published
from covey.agent.drivers.docker.containers.helpers import HelperContainers
from covey.agent.drivers.docker.containers.ports import PortResolver
from covey.agent.drivers.docker.engine.client import Engine
from covey.schemas import CoveyError
from tests.support.agent.node import FOREVER, sh
from tests.support.docker.containers import SERVE
from tests.support.docker.engine import containers, engine_client

QUICK = {"stop": {"signal": "SIGKILL"}}


async def test_a_container_and_its_sidecar(node, busybox_image, docker_socket, free_port):
    def telling(name):
        return f"echo up; echo $(hostname; stat -c '%u %a' /run/key) > $COVEY_TASK_DIR/{name}; "

    own, chosen, key = free_port(), free_port(), {"name": "key", "file": "/run/key"}
    side = {"image": busybox_image, "user": "nobody", "secrets": [key | {"mode": "0640"}]}
    task = QUICK | {
        "image": busybox_image,
        "user": "app",
        "secrets": [key],
        "ports": {
            "own": {"container": 8080},
            "chosen": {"container": 8080, "address": "127.0.0.2"},
        },
        "check": {"http": "/", "port": "chosen", "interval": "200ms"},
        "sidecars": {"side": side | {"command": sh(telling("side") + FOREVER)}},
    }
    fields = {"ports": {"own": own, "chosen": chosen}, "secrets": {"secret/key": b"sesame"}}
    with socket.create_server(("127.0.0.3", own)):  # That is no clash, and shows it is not taken.
        node.assign("a", sh(telling("main") + SERVE(8080)), task=task, namespace="shop", **fields)
        await node.ready("a")
    assert await node.written("a", "main") == ["web-1", "1234", "400"]
    assert await node.written("a", "side") == ["web-1", "65534", "640"]

    tag = f"covey-test={busybox_image.rpartition(':')[2]}"
    sidecar, main = sorted(
        containers(docker_socket, tag, "covey.task=web.a"), key=lambda c: len(c["Ports"])
    )
    bound = {(port["IP"], port["PublicPort"]) for port in main["Ports"]}
    assert bound == {("127.0.0.1", own), ("127.0.0.2", chosen)}
    labels = {"region": "east", "namespace": "shop", "service": "web", "slot": "1", "version": "1"}
    assert {name: main["Labels"][f"covey.{name}"] for name in labels} == labels
    assert sidecar["Labels"]["covey.sidecar"] == "side"
    with engine_client(docker_socket) as engine:
        log = Path(engine.get(f"/containers/{main['Id']}/json").json()["LogPath"])
    line = json.loads(log.read_text().partition("\n")[0])
    assert (line["log"], line["attrs"]["covey.namespace"]) == ("up\n", "shop")


async def test_a_host_name_on_the_host_s_network_resolves(rig):
    assert await rig.output("a", "hostname; hostname -i", hostname="db") == ["db", "127.0.0.1"]


async def test_addresses_that_are_names_or_that_the_agent_cannot_see(
    docker_socket, busybox_image, monkeypatch
):
    engine = Engine(docker_socket)
    resolver = PortResolver(engine, HelperContainers(engine, busybox_image))

    async def bound(address):
        port = Published(host=1, container=1, protocol="tcp", address=address, outbound="127.0.0.6")
        return [each.address for each in await resolver.resolve(busybox_image, (port,))]

    assert "127.0.0.1" in await bound("localhost")
    assert await bound("127.1") == ["127.0.0.1", "127.0.0.6"], (
        "a name that leads to loopback tells nothing"
    )
    # As for an agent in a container, on a machine behind NAT.
    monkeypatch.setattr(
        "covey.agent.drivers.docker.containers.ports.is_own_address", lambda _: False
    )
    monkeypatch.setattr("covey.agent.node.ports.source_address", lambda _: "127.0.0.5")
    assert await bound("127.0.0.4") == ["127.0.0.4"]
    assert await bound("192.0.2.1") == ["127.0.0.5"]
    monkeypatch.setattr("covey.agent.node.ports.source_address", lambda address: address)
    with pytest.raises(CoveyError, match="cannot publish a port on the node's address"):
        await bound("192.0.2.1")
