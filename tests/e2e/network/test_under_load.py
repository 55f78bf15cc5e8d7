"""No connection fails while tasks are replaced, with the default `stop.delay`."""

import time
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.network.traffic import Load, reach, servers
from tests.support.network.world import uids
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("network-load")


def deploy(world, version):
    task = {
        "hostname": f"{version}-{{{{.Task.Slot}}}}",
        "ports": {"http": {"container": 80, "publish": 8080}},
        "check": {"tcp": True, "interval": "200ms", "timeout": "5s"},
    }
    return world.deploy("web", replicas=3, task=task, update={"order": "start-first"})


@contextmanager
def steady_load(world):
    """By name from two nodes, and by the published port of all three."""
    ways = [(world.client(f"client-{n}", f"node-{n}"), "web", 80) for n in (1, 3)]
    ways += [(world.outside, node.address, 8080) for node in world.node.values()]
    with ExitStack() as running:
        for way in ways:
            reach(*way)
        loads = [running.enter_context(Load(*way)) for way in ways]
        yield loads
        eventually(lambda: len(world.running("web")) == 3, 60)
        for load in loads:
            load.await_more()
    assert [load.errors() for load in loads] == [{}] * len(loads)


def test_a_start_first_update(world):
    deploy(world, "old")
    with steady_load(world) as loads:
        deploy(world, "new")
        eventually(lambda: all(t["spec"]["version"] == 2 for t in world.running("web")), 60)
    for load in loads:
        assert {server.partition("-")[0] for server in load.outcomes()} == {"old", "new"}


def test_a_drain(world):
    before = deploy(world, "web")
    with steady_load(world):
        world.covey("node", "drain", "node-2")
    world.covey("node", "uncordon", "node-2")
    after = world.running("web")
    assert uids(after) != uids(before)
    assert "node-2" not in {task["placement"]["node"] for task in after}


def test_a_task_is_not_stopped_while_a_slow_node_still_sends_it_traffic(world):
    world.deploy("web", "node-2", replicas=2)
    client, slow = world.client("client", "node-1"), world.node["node-1"].daemon("agent")
    eventually(lambda: servers(client, "web") == {"web-1", "web-2"})
    with Load(client, "web") as load:
        slow.suspend()
        try:
            world.deploy("web", "node-2", replicas=1, wait=False)
            time.sleep(0.7)  # Long enough to stop a task, and well within the 2 s that it may take.
        finally:
            slow.resume()
        eventually(lambda: len(world.running("web")) == 1)
        load.await_more()
    assert load.errors() == {}
