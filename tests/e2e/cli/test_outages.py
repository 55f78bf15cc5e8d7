"""What the command line says when a controller or a node is gone."""

import signal

import pytest

from tests.support.cli.command import in_background, manifest
from tests.support.monitoring import gauge
from tests.support.waiting import eventually


@pytest.fixture
def own_cluster(start_cluster, offline, monkeypatch):
    """Starts a cluster, and gives it with a `covey` that talks to it."""

    def start(**options):
        cluster = start_cluster(**options)
        monkeypatch.setenv("COVEY_CONFIG", cluster.cli_env["COVEY_CONFIG"])
        return cluster, offline

    return start


def test_a_controller_without_a_leader_is_named_and_health_is_unknown(own_cluster):
    cluster, covey = own_cluster(nodes=1, compact=False, env={"COVEY_LEASE": "3s"})
    assert covey("apply", "-f", "-", input=manifest()).code == 0

    def leads(controller):
        scrape = cluster.http.get("/metrics").text
        return gauge(scrape, "covey_controller_up", controller=controller) == 1

    for name in ("status", "reaper"):
        cluster.kill(name, signal.SIGSTOP)
    eventually(lambda: not leads("status") and not leads("reaper"))

    status = covey("status")
    assert status.code == 3
    assert status.out.splitlines()[1].split()[:2] == ["web", "unknown"]
    for text in (status.out, covey("why", "web").out):
        assert "The status controller has no leader." in text
    scrape = cluster.http.get("/metrics").text
    assert gauge(scrape, "covey_service_health", health="unknown") == 1
    assert gauge(scrape, "covey_service_health", health="healthy") == 0
    assert covey("gc") == (1, "", "cannot collect: the reaper controller has no leader\n")

    cluster.resume()
    eventually(lambda: covey("status").code == 0)


def test_a_silent_node_is_explained_cannot_be_drained_and_can_be_deleted(own_cluster):
    cluster, covey = own_cluster(nodes=2, node_timeout="5s")
    assert covey("node", "cordon", "node-2").code == 0
    waiting = manifest("patient", disconnect={"policy": "wait"})
    assert covey("apply", "-f", "-", input=f"{manifest()}\n{waiting}").code == 0
    assert covey("node", "uncordon", "node-2").code == 0
    cluster.kill("agent/node-1", signal.SIGSTOP)

    eventually(lambda: cluster.service("web")["status"]["contested"])
    cluster.wait_healthy("web")
    overlap = covey("status", "web")
    assert overlap.code == 0
    assert "web: 1 slot contested" in overlap.out
    assert "1 contested" in covey("describe", "service", "web").out
    scrape = cluster.http.get("/metrics").text
    assert gauge(scrape, "covey_service_contested_slots", service="web") == 1
    assert gauge(scrape, "covey_node_up", node="node-1") == 0
    eventually(lambda: "patient: 1 slot lost" in covey("status").out)
    assert "node-1 went silent at" in covey("why", "patient").out

    drain = covey("node", "drain", "node-1")
    assert drain.code == 3
    assert "cannot be confirmed" in drain.err

    deleted = covey("delete", "node", "node-1")
    assert deleted.code == 0
    assert "cannot rejoin until" in deleted.out
    assert cluster.get("/v1/tasks", node="node-1", finished=False)["items"] == []
    assert covey("get", "nodes", "-o", "name").out == "node-2\n"
    [moved] = cluster.wait_healthy("patient")
    assert moved["placement"]["node"] == "node-2"
    eventually(lambda: "contested" not in covey("status").out)


def test_deleting_a_service_waits_for_a_lost_task_only_if_it_is_fenced(own_cluster):
    cluster, covey = own_cluster(nodes=1, node_timeout="5s")
    fenced = manifest("fenced", disconnect={"policy": "fence", "after": "1h"})
    assert covey("apply", "-f", "-", input=f"{manifest()}\n{fenced}").code == 0
    cluster.kill("agent/node-1", signal.SIGSTOP)
    eventually(lambda: cluster.service("fenced")["status"]["lost"])

    deleted = covey("delete", "service", "web")
    assert (deleted.code, "1 lost task may keep running" in deleted.err) == (0, True)
    with in_background(cluster, "delete", "service", "fenced") as deleting:
        assert any("waiting for 1 task" in line for line in deleting.stdout)
        cluster.resume()
        assert deleting.wait(60) == 0
    assert cluster.running("fenced") == []
