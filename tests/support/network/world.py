"""A whole cluster on machines of its own, installed as docs/operate/install.md says, with TLS.

    outside 198.51.100.2 -- router -+- control 192.0.2.2    Redis, NATS, the API, the controllers
    a client, and the               +- node-1  192.0.2.11   an Engine and an agent
    nodes' resolver                 +- node-2  192.0.2.12   ...

`Region` gives it the methods of any test cluster, such as `apply`, `tasks` and `wait_healthy`.
"""

import socket
import ssl
from contextlib import ExitStack, closing

import httpx2
import pytest

from covey.agent.tasks.task_record import program_uid
from covey.cli.install.directory import load_state
from tests.support.cluster.dev import show_logs_on_failure
from tests.support.cluster.region import Region
from tests.support.network import images
from tests.support.network.machine import OUTSIDE, Lan, Machine, why_unavailable
from tests.support.network.node import Container, Node
from tests.support.waiting import eventually

CONTROL = "192.0.2.2"
OUTSIDE_NAME = "outside.example"
"""The one name that the nodes' own resolver knows."""
PROGRAMS = (
    *("redis-server", "nats-server", "dockerd", "busybox", "gcc", "musl-gcc"),
    *("nft", "iptables", "conntrack", "wg", "wireguard-go", "dnsmasq"),
)


class From(httpx2.HTTPTransport):
    """Requests leave from this machine."""

    def __init__(self, machine, **options):
        super().__init__(**options)
        self._machine = machine

    def handle_request(self, request):
        with self._machine.network():
            return super().handle_request(request)


class World(Region):
    def __init__(self, nodes=3, *, controllers=None, agents=None, release=None, cold=False):
        """`controllers` and `agents` are settings, as in `{"node_timeout": "5s"}`.

        `release` is for `Machine.start_covey`. All may be changed before `start`, or a restart.
        """
        self.lan = Lan(cold)
        super().__init__(self.lan.directory)
        self.controllers, self.release = dict(controllers or {}), release
        self.control = Machine(self.lan, "control", CONTROL)
        self.outside = Machine(self.lan, "outside", OUTSIDE)
        self.node = {
            f"node-{n}": Node(self.lan, f"node-{n}", f"192.0.2.{10 + n}", **agents or {})
            for n in range(1, nodes + 1)
        }
        self._site = self.control.directory / "etc"
        self.client_file = self._site / "client/client.yaml"
        self._images = set()

    # Its life

    def start(self):
        """Returns once every node is ready, and has the images `glibc` and `musl`."""
        self.boot()
        for node in self.node.values():
            node.start_agent()
        self.await_nodes()
        return self

    def boot(self):
        """All of `start` but the agents."""
        for number, node in enumerate(self.node.values(), 1):
            node.power_on()
            # Distributions differ in this, so the nodes do too: strict, loose and off.
            node.sh(f"echo {number % 3} | tee /proc/sys/net/ipv4/conf/all/rp_filter")
            node.start_engine(wait=False)
            node.release = self.release
            node.settings.setdefault("env_file", self._site / "agent/covey.env")
        self.outside.power_on().start(
            *("dnsmasq", "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv"),
            *("--no-hosts", f"--host-record={OUTSIDE_NAME},{OUTSIDE}", "--local=/#/"),
        )
        self.control.power_on().covey("init", self._site, "--host", CONTROL)
        self.start_control_plane()
        for node in self.node.values():
            node.await_engine()
        self.add_images("glibc", "musl")

    def start_control_plane(self):
        """Those of its parts that do not run."""
        control, site = self.control, self._site
        for name, port, *command in (
            ("redis", 6379, "redis-server", site / "redis/redis.conf"),
            ("nats", 4222, "nats-server", "--config", site / "nats/nats.conf"),
        ):
            if not control.is_running(name):
                (control.directory / name).mkdir(exist_ok=True)
                control.start(name, "env", "--chdir", control.directory / name, *command)
                self._await_port(name, port)
        for name, command, settings in (
            ("controllers", ("controller", "all"), self.controllers),
            ("api", ("api",), {}),
        ):
            if not control.is_running(name):
                file = site / name / "covey.env"
                control.start_covey(name, *command, release=self.release, env_file=file, **settings)
        self._await_port("api", 7700)
        self.connect()

    def kill_control_plane(self, parts=("controllers", "api", "nats", "redis")):
        for name in parts:
            self.control.stop(name)

    def _await_port(self, name, port):
        def listens():
            assert self.control.is_running(name), self.control.log(name)
            with self.control.network(), socket.socket() as probe:
                return probe.connect_ex((CONTROL, port)) == 0

        eventually(listens, 90)

    def connect(self):
        self.disconnect()
        self.url, self.token = (
            f"https://{CONTROL}:7700",
            load_state(self._site).credentials["admin"],
        )
        trusted = ssl.create_default_context(cafile=self._site / "client/ca.crt")
        self.http = httpx2.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self.token}"},
            transport=From(self.control, verify=trusted),
            timeout=30,
            trust_env=False,
        )
        return self

    def node_states(self):
        listed = (self.ask("/v1/nodes") or {"items": []})["items"]
        return {node["metadata"]["name"]: node["status"]["state"] for node in listed}

    def await_nodes(self):
        eventually(lambda: self.node_states() == dict.fromkeys(self.node, "ready"), 90)

    def await_mesh(self):
        """Two nodes that begin WireGuard's handshake at once both fail, and try again after 5 s."""
        eventually(lambda: not self.get("/v1/network/check")["findings"], 90)

    def add_images(self, *names):
        """Give every node these images of tests/support/network/images.py."""
        for name in set(names) - self._images:
            images.load(name, list(self.node.values()))
            self._images.add(name)

    def log_tails(self):
        return self.lan.log_tails()

    def close(self):
        self.disconnect()
        self.lan.close()

    # Using it

    def covey(self, *arguments, **options):
        """The real command, as the first admin. See `Machine.covey`."""
        return self.control.covey(*arguments, config=self.client_file, **options)

    def deploy(self, name, on=None, *, namespace="default", wait=True, task=None, **spec):
        """Apply a service that by default runs `peer serve 80`, and return its running tasks.

        `on` is a node's name, or `!NAME` for any other. Give a process `{"image": None}`.
        """
        if on:
            constraint = f"node.name != {on[1:]}" if on[0] == "!" else f"node.name == {on}"
            spec["placement"] = {"constraints": [constraint]}
        spec["update"] = {"minHealthy": "0s"} | spec.get("update", {})
        self.apply(name, namespace=namespace, task={"image": "glibc"} | (task or {}), **spec)
        return self.wait_healthy(name, namespace) if wait else None

    def client(self, name, on, **options):
        """Deploy a service of one task, and return its container."""
        [task] = self.deploy(name, on, **options)
        return self.container(task)

    def container(self, task, sidecar=None):
        """Of a running task, as the API shows it."""
        node = self.node[task["placement"]["node"]]
        [found] = node.containers(f"covey.uid={program_uid(task['metadata']['uid'], sidecar)}")
        return Container(node, found["Id"])


def address_of(task):
    return task["status"]["network"]["address"]


def uids(tasks):
    return sorted(task["metadata"]["uid"] for task in tasks)


def require_world():
    if reason := why_unavailable(*PROGRAMS):
        pytest.skip(reason)


@pytest.fixture
def new_world(request):
    """Makes a `World` of the test's own, not yet started, from `World`'s options."""
    require_world()
    with ExitStack() as worlds:

        def make(*arguments, **options):
            world = worlds.enter_context(closing(World(*arguments, **options)))
            show_logs_on_failure(request, world)
            return world

        yield make


@pytest.fixture(scope="module")
def shared_world():
    require_world()
    with closing(World()) as world:
        try:
            world.start().await_mesh()
        except AssertionError as error:
            raise AssertionError(f"{error}\n{world.log_tails()}") from error
        yield world


@pytest.fixture
def world(request, shared_world):
    """Three nodes that a file shares, so give it an `xdist_group`. Services go after each test."""
    show_logs_on_failure(request, shared_world)
    yield shared_world
    shared_world.delete_services()
