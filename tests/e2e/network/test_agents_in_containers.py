"""The agents of docker-compose.yml and of the chart on the mesh, each beside an installed one."""

import json
import subprocess
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests.support.docker.compose import find_compose
from tests.support.helm.kubelet import Kubelet
from tests.support.helm.kubernetes import Rendered, require
from tests.support.network.machine import OUTSIDE
from tests.support.network.traffic import reach
from tests.support.network.world import CONTROL, OUTSIDE_NAME, uids
from tests.support.paths import ROOT
from tests.support.waiting import eventually

pytestmark = [pytest.mark.xdist_group("images"), pytest.mark.timeout(600)]


def answer(client, name):
    return client.attempt("peer", "ask", name, 80).stdout.partition(" ")[0]


class Pair:
    """Two nodes. The test starts the agent of `boxed`, whose Engine has the image."""

    def __init__(self, new_world, image):
        self.world = new_world(2, controllers={"node_timeout": "10m"})
        self.world.boot()
        self.plain, self.boxed = self.world.node.values()
        self.plain.start_agent()
        with subprocess.Popen(["docker", "save", image], stdout=subprocess.PIPE) as saved:
            assert not self.boxed.popen("docker", "load", "--quiet", stdin=saved.stdout).wait()

    def assert_on_the_mesh(self):
        world, plain, boxed = self.world, self.plain, self.boxed
        world.await_nodes()
        world.deploy("db", plain.name)
        ports = {"http": {"container": 80, "publish": 8080}}
        [self.task] = world.deploy("web", boxed.name, task={"user": "1000", "ports": ports})
        assert self.task["status"]["network"]["backend"] == "mesh"
        self.web, self.other = world.container(self.task), world.client("other", plain.name)
        eventually(self.connected, 60)
        self.assert_published()
        world.covey("network", "check")

        # It reads the node's own file, and not its container's copy.
        (boxed.directory / "resolv.conf").write_text(f"nameserver {OUTSIDE}\nsearch example\n")
        eventually(lambda: OUTSIDE in self.web.attempt("peer", "resolve", "outside").stdout)

    def connected(self):
        return (answer(self.web, "db"), answer(self.other, "web")) == ("db-1", "web-1")

    def assert_published(self):
        for node in (self.plain, self.boxed):
            assert reach(self.world.outside, node.address, 8080)[:2] == ("web-1", OUTSIDE)

    def dnsmasq(self):
        """The process, or None. It forks for each client on TCP, and its children come later."""
        return next(iter(self.boxed.processes("dnsmasq")), None)

    def assert_it_outlives_the_agent(self, remove, start):
        first = self.dnsmasq()
        remove()
        assert self.connected()
        assert self.dnsmasq() == first
        assert OUTSIDE in self.web.run("peer", "resolve", OUTSIDE_NAME)
        self.assert_published()
        first.kill()
        eventually(lambda: self.dnsmasq() not in (None, first) and self.connected())

        start()
        self.world.deploy("late", self.plain.name)
        eventually(lambda: answer(self.web, "late") == "late-1", 60)
        assert uids(self.world.wait_healthy("web")) == uids([self.task])

    def has_left(self):
        return "covey" not in self.boxed.sh("ip link; nft list tables")


def compose_on(node, image):
    """Runs Compose there. Its agent joins the world's control plane, not the stack's own."""
    site = node.settings["env_file"].parent
    agent = {"environment": {"COVEY_ENV_FILE": f"{site}/covey.env"}, "volumes": [f"{site}:{site}"]}
    (override := node.directory / "override.json").write_text(
        json.dumps({"services": {"agent": agent}})
    )
    (variables := node.directory / "compose.env").write_text(
        f"COVEY_IMAGE={image}\nCOVEY_AGENT_DIR={node.agent_dir}\n"
    )
    files = "--file", ROOT / "docker-compose.yml", "--file", override, "--env-file", variables
    return lambda *arguments: node.run(*find_compose(), *files, *arguments, timeout=200)


def test_names_and_traffic_outlive_the_compose_stack(new_world, images):
    find_compose()
    pair = Pair(new_world, images.covey)
    compose = compose_on(pair.boxed, images.covey)
    up = "up", "--detach", "--no-build", "--no-deps", "agent", "keeper"
    compose(*up)
    try:
        pair.assert_on_the_mesh()
    finally:
        print(compose("logs", "--tail=30"))
    pair.assert_it_outlives_the_agent(lambda: compose("down"), lambda: compose(*up))

    compose("stop", "agent")
    compose("run", "--rm", "--no-deps", "-T", "agent", "agent", "--leave")
    compose("down")
    eventually(lambda: not pair.boxed.containers())
    assert pair.has_left()


def chart_for(node, image):
    """Its agent joins the world's control plane, as if that were an external NATS."""
    file = node.settings["env_file"]
    given = dict(line.split("=", 1) for line in file.read_text().splitlines())
    stored = {
        "nats-agent-password": urlsplit(given["COVEY_NATS_URL"]).password,
        "join-token": given["COVEY_JOIN_TOKEN"],
    }
    own = {"existingSecret": "own"}
    values = {
        "region": given["COVEY_REGION"],
        "image": dict(zip(("repository", "tag"), image.rsplit(":", 1), strict=True)),
        "nats": {"external": {"urls": [f"tls://{CONTROL}:4222"]}},
        "credentials": {"natsAgentPassword": own, "natsControlPassword": own},
        "tls": {"trust": {"extra": file.with_name("ca.crt").read_text()}},
        "agent": {"enabled": True, "directory": str(node.agent_dir), "joinToken": own},
    }
    return Rendered(values, {"own": stored})


@pytest.fixture
def pods(new_world, images):
    """A `Pair`, and a function that starts a pod of the chart on its `boxed` node."""
    require("helm")
    pair = Pair(new_world, images.covey)
    node = pair.boxed
    chart = chart_for(node, images.covey)
    with closing(Kubelet(node.socket, node.directory, node.name, node.address)) as kubelet:
        yield pair, lambda name: kubelet.start(chart, f"covey-{name}")
        print(kubelet.logs())


def withhold_tun(node, pod):
    """As some runtimes do. False if WireGuard needs no device here, or the cgroups are v2."""
    rules = node.path(f"/sys/fs/cgroup/devices{node.engine_config['cgroup-parent']}/{pod.id}")
    in_kernel = node.attempt("unshare", "--net", "ip", "link", "add", "type", "wireguard")
    if not in_kernel.returncode or not rules.exists():
        return False
    (rules / "devices.deny").write_text("c 10:200 rw")
    return True


def test_names_and_traffic_outlive_the_charts_agent(pods):
    pair, start = pods
    keeper = start("keeper")
    withheld = withhold_tun(pair.boxed, keeper)
    agent = start("agent")
    if withheld:

        def described():
            return pair.world.covey("describe", "node", pair.boxed.name, check=False).stdout

        eventually(lambda: "agent.privilegedKeeper" in described(), 60)
        keeper.delete()
        keeper = start("keeper")  # This one may use the device.
        eventually(lambda: "agent.privilegedKeeper" not in described(), 90)
    with pair.boxed.network():
        agent.await_probes()
    pair.assert_on_the_mesh()

    # A new keeper takes over.
    keeper.delete()
    eventually(lambda: not pair.dnsmasq())
    start("keeper")
    eventually(pair.connected, 60)
    pair.assert_it_outlives_the_agent(agent.delete, lambda: start("agent"))

    pair.world.delete_services()
    pair.world.covey("delete", "node", pair.boxed.name)
    eventually(lambda: pair.has_left() and not pair.dnsmasq(), 60)
