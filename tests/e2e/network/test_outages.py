"""Traffic while parts of the cluster are down, and how the network heals with no help."""

import signal
import time

import pytest

from tests.support.network.traffic import REFUSED, Flow, Load, ask, attempt, reach, resolve, servers
from tests.support.network.world import OUTSIDE_NAME, address_of, uids
from tests.support.waiting import eventually

PUBLISHED = {"ports": {"http": {"container": 80, "publish": 8080}}}


class Shop:
    """`db` on node-2, and on node-1 a client of it and a stranger to it."""

    def __init__(self, world, **db):
        self.world = world
        world.deploy("web", "node-1", wait=False)
        world.deploy("stranger", "node-1", namespace="other", wait=False)
        world.deploy("db", "node-2", task=PUBLISHED, **db)
        self.await_working()

    def await_working(self):
        """With whichever tasks run now."""
        world = self.world
        self.web = world.container(self._task("web"))
        self.stranger = world.container(self._task("stranger", "other"))
        self.db = self._task("db")
        self.await_traffic()

    def await_traffic(self):
        reach(self.web, "db", timeout=60)
        reach(self.web, "db-1")
        # For a moment, the name leads to a replaced task too.
        eventually(lambda: resolve(self.web, "db-1") == {address_of(self.db)})
        reach(self.stranger, "stranger")
        for node in self.world.node.values():
            reach(self.world.outside, node.address, 8080)
        self.check()

    def _task(self, *service):
        return eventually(lambda: ready(self.world.running(*service)), 90)[0]

    def check(self):
        assert ask(self.web, "db").server == ask(self.web, "db-1").server == "db-1"
        assert resolve(self.web, OUTSIDE_NAME)
        for target in ("db.default.covey", address_of(self.db)):
            assert attempt(self.stranger, target) == REFUSED
        for node in self.world.node.values():
            assert ask(self.world.outside, node.address, 8080).server == "db-1"


def all_tasks(world):
    return world.get("/v1/tasks")["items"]


def ready(tasks):
    return [task for task in tasks if task["status"]["ready"]]


def await_replaced(world, tasks):
    """Until none of them is ready."""
    eventually(lambda: not set(uids(tasks)) & set(uids(ready(all_tasks(world)))), 90)


def test_traffic_flows_with_the_control_plane_and_every_agent_killed(new_world):
    world = new_world().start()
    shop = Shop(world)
    before = uids(all_tasks(world))
    with Load(shop.web, "db") as by_name, Load(world.outside, "192.0.2.13", 8080) as by_port:
        world.kill_control_plane()
        for node in world.node.values():
            node.stop_agent()
        shop.check()
        by_name.await_more(200)

        # Agents that come back first have only their disks to go by.
        for node in world.node.values():
            node.start_agent()
        by_name.await_more(400)
        shop.check()
        world.start_control_plane()
        world.await_nodes()
        world.deploy("late", "node-3")
        reach(shop.web, "late")
    assert by_name.errors() == by_port.errors() == {}
    assert set(before) <= set(uids(ready(all_tasks(world))))

    world.kill_control_plane()
    for node in world.node.values():
        node.stop_agent()
        node.sh("nft flush ruleset; ip route flush protocol 77")
    assert attempt(world.outside, "192.0.2.13", 8080) == REFUSED
    for node in world.node.values():
        node.start_agent()
    shop.await_traffic()


@pytest.mark.xdist_group("network-outages")
@pytest.mark.parametrize("name", ["node-1", "node-2"], ids=["the client's", "the server's"])
def test_a_rebooted_node(world, name):
    shop = Shop(world)
    stable = resolve(shop.web, "db")
    there = [t for t in all_tasks(world) if t["placement"]["node"] == name]
    world.node[name].reboot()
    await_replaced(world, there)
    shop.await_working()
    assert resolve(shop.web, "db") == stable


@pytest.mark.xdist_group("network-outages")
def test_no_task_runs_without_its_network_when_the_engine_restarts(world):
    shop, node = Shop(world), world.node["node-2"]
    notes = node.directory / "notes"
    notes.mkdir()
    command = "peer ask web 80 >>/notes/starts; exec peer serve 80"
    task = {"command": command, "volumes": [{"host": str(notes), "path": "/notes"}]}
    reach(world.container(shop.db), "web")
    [first] = world.deploy("witness", "node-2", task=task)
    container = world.container(first)
    reach(shop.web, "witness")

    node.stop_agent()
    node.stop_engine()
    node.start_engine()
    node.attempt("docker", "start", container.id)  # As a restart policy, or a person, might.
    node.start_agent()
    await_replaced(world, [first, shop.db])
    shop.await_working()
    reach(shop.web, "witness")
    assert [line.split()[0] for line in (notes / "starts").read_text().splitlines()] == [
        "web-1"
    ] * 2


@pytest.mark.xdist_group("network-outages")
def test_traffic_flows_while_the_engine_is_dead_and_heals_when_it_is_back(world):
    shop = Shop(world)
    tasks = all_tasks(world)
    nodes = [world.node[name] for name in ("node-1", "node-2")]
    for node in nodes:
        node.stop_engine(signal.SIGKILL)
    shop.check()
    for node in nodes:
        node.start_engine()  # It ends the containers that it finds, and writes its rules anew.
    await_replaced(world, tasks)
    shop.await_working()


@pytest.mark.xdist_group("network-outages")
def test_a_flushed_ruleset(world):
    shop = Shop(world)
    for node in world.node.values():
        node.run("nft", "flush", "ruleset")
    shop.await_working()


@pytest.mark.xdist_group("network-outages")
def test_isolation_holds_when_the_ruleset_is_flushed_with_no_agent_to_mend_it(world):
    shop = Shop(world)
    world.deploy("near", "node-1")
    near = address_of(*world.running("near"))
    reach(shop.web, near)
    for node in world.node.values():
        node.stop_agent()
        node.run("nft", "flush", "ruleset")
    try:
        for address in (near, address_of(shop.db)):
            with Flow(shop.stranger, address, udp=True) as flow:
                assert flow.server(timeout=1) is None
    finally:
        for node in world.node.values():
            node.start_agent()
    shop.await_working()


@pytest.mark.xdist_group("network-outages")
@pytest.mark.parametrize("program", ["dnsmasq", "wireguard-go"])
def test_a_killed_daemon(world, program):
    shop = Shop(world)
    node = world.node["node-1"]
    found = node.processes(program)
    if program == "wireguard-go" and node.run("ip", "link", "show", "type", "wireguard"):
        assert not found  # This kernel has WireGuard of its own.
        return
    [daemon] = found
    daemon.kill()
    eventually(lambda: daemon not in node.processes(program))
    shop.await_working()


def test_a_node_that_is_cut_off_for_30_seconds(new_world):
    world = new_world().start()
    shop, node = Shop(world, disconnect={"policy": "wait"}), world.node["node-2"]
    world.deploy("api", mode="global", task={"hostname": "{{.Node.Name}}"})
    eventually(lambda: servers(shop.web, "api") == set(world.node))
    db = world.container(shop.db)
    node.cut_off()
    back_at = time.monotonic() + 30
    eventually(lambda: not resolve(shop.web, "tasks.db"), 60)
    assert attempt(shop.web, "db") == REFUSED
    assert servers(shop.web, "api") == {"node-1", "node-3"}
    assert ask(db, "db").server == "db-1"  # It keeps the table that it has.
    world.deploy("late", "node-3")
    time.sleep(max(0, back_at - time.monotonic()))

    node.reconnect()
    reach(shop.web, "db", timeout=60)
    shop.await_working()
    reach(db, "late")
    eventually(lambda: servers(shop.web, "api") == set(world.node), 60)
    assert db.id == world.container(shop.db).id
