"""Nodes are drained, cordoned and cut off in the middle of an update, with real processes."""

import signal
from contextlib import closing

import pytest

from tests.support.cluster.dev import Cluster
from tests.support.cluster.gated_app import App
from tests.support.cluster.workloads import node_of, node_states
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def own_cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("nodes") / "dev"
    with closing(Cluster(directory, node_timeout="5s")) as cluster:
        yield cluster.start()


@pytest.fixture
def cluster(own_cluster):
    yield own_cluster
    own_cluster.resume()
    for node in node_states(own_cluster):
        set_availability(own_cluster, node, "active")
    own_cluster.delete_services()
    eventually(lambda: set(node_states(own_cluster).values()) == {"ready"})


def set_availability(cluster, node, availability):
    cluster.request("PUT", f"/v1/nodes/{node}/availability", json={"availability": availability})


def test_a_drained_canary_comes_back_elsewhere_as_a_canary_and_is_promoted(cluster, tmp_path):
    app = App(cluster, tmp_path, replicas=2)
    app.deploy("old")
    app.apply("new", update={"canaries": 1})
    app.admit(1, version=2)
    app.wait_for_canaries(2)
    drained = node_of(app.task(1, version=2))
    set_availability(cluster, drained, "draining")
    eventually(lambda: drained not in map(node_of, app.live()))
    eventually(lambda: not app.deployments()[2]["awaitingPromotion"])
    app.open("new")
    app.wait_for_canaries(2)
    [canary] = (task for task in app.live() if task["spec"]["version"] == 2)
    assert canary["spec"]["surge"] and node_of(canary) != drained
    app.rollout("promote")
    app.wait_for(2, "successful")
    assert app.versions() == [(1, 2), (2, 2)]
    assert canary["metadata"]["name"] in app.processes()


def test_a_global_update_finishes_past_ineligible_and_cordoned_nodes(cluster, tmp_path):
    app = App(cluster, tmp_path, mode="global", placement={"constraints": ["node.name != node-3"]})
    app.deploy("old")
    set_availability(cluster, "node-2", "cordoned")
    app.deploy("new")
    assert app.versions() == [("node-1", 2), ("node-2", 1)]
    set_availability(cluster, "node-2", "active")
    eventually(lambda: app.versions() == [("node-1", 2), ("node-2", 2)])


def test_success_leaves_no_old_task_on_a_node_that_came_back(cluster, tmp_path):
    apps = [
        App(cluster, tmp_path, policy, replicas=3, disconnect={"policy": policy})
        for policy in ("replace", "wait")
    ]
    old = [process for app in apps for process in app.deploy("old").values()]
    for app in apps:
        app.apply("new")
    busy = {node_of(app.task(1, version=2)) for app in apps}
    silent = min(node_states(cluster).keys() - busy)
    cluster.kill(f"agent/{silent}", signal.SIGSTOP)
    for app in apps:
        eventually(lambda app=app: any(task["status"]["lost"] for task in app.live()))
    cluster.resume()
    for app in apps:
        eventually(lambda app=app: not any(task["status"]["lost"] for task in app.live()))
        app.open("new")
    for app in apps:
        app.wait_for(2, "successful")
        assert app.versions() == [(1, 2), (2, 2), (3, 2)]
    assert not any(process.is_running() for process in old)
