"""`covey dev` from start to stop."""

import os
import signal
import socket
import stat
from functools import partial

import httpx2
import psutil
import pytest

from covey.controllers.registry import CONTROLLER_NAMES
from tests.support.waiting import eventually


@pytest.fixture
def new_cluster(new_cluster):
    """These tests are about `covey dev` itself, so it starts as it does for a user."""
    return partial(new_cluster, cold=True)


SLEEPER = {"command": ["sleep", "600"]}


def names(cluster):
    return {name for name in cluster.info["processes"] if not name.startswith("runner/")}


def test_a_full_cluster_is_ready_when_its_files_appear_and_keeps_its_secrets(start_cluster):
    stray = {"COVEY_REGION": "elsewhere", "COVEY_NODE_LABELS": "stray=yes", "COVEY_LEASE": "9s"}
    sizes = ["--node-cpu", "1500m", "--node-memory", "1Gi"]
    cluster = start_cluster(nodes=1, compact=False, args=sizes, env=stray)

    assert names(cluster) == {"redis", "nats", "api", "agent/node-1", *CONTROLLER_NAMES}
    assert all(controller["hasLeader"] for controller in cluster.get("/v1/status")["controllers"])
    [node] = cluster.nodes()
    assert node["status"]["state"] == "ready"
    capacity = node["status"]["capacity"]
    assert (capacity["cpu"], capacity["memory"]) == (1.5, 2**30)
    assert "stray" not in node["metadata"].get("labels", {})
    assert psutil.Process(cluster.pid("scheduler")).environ()["COVEY_LEASE"] == "9s"
    metrics = cluster.info["processes"]["scheduler"]["metrics"]
    assert "covey_leader" in httpx2.get(metrics, trust_env=False).text

    sockets = [each for process in cluster.processes() for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    assert psutil.Process(cluster.pid("agent/node-1")).environ()["COVEY_BEST_EFFORT"] == "true"

    for name in ("client.yaml", "cluster.json"):
        assert stat.S_IMODE((cluster.directory / name).stat().st_mode) == 0o600
    redis_password = httpx2.URL(cluster.info["redis"]).password
    commands = str([process.cmdline() for process in cluster.processes()])
    for secret in (
        cluster.token,
        redis_password,
        "nats://",
        cluster.get("/v1/join-token")["token"],
    ):
        assert secret not in commands
    agent_environment = str(psutil.Process(cluster.pid("agent/node-1")).environ())
    assert redis_password not in agent_environment
    assert cluster.token not in agent_environment


@pytest.mark.parametrize("compact", [True, False])
def test_a_stop_ends_every_task_once_and_the_next_start_brings_it_back(
    start_cluster, tmp_path, compact
):
    cluster = start_cluster(nodes=1, compact=compact)
    starts = tmp_path / "starts"
    command = ["sh", "-c", 'echo started >> "$0"; exec sleep 600', str(starts)]
    cluster.apply("web", task={"command": command}, restart={"delay": "0s"})
    [first] = cluster.wait_healthy("web")
    eventually(starts.exists)
    token = cluster.token

    assert cluster.stop(signal.SIGINT) == 0
    assert cluster.processes() == []
    assert not (cluster.directory / "client.yaml").exists()
    assert starts.read_text() == "started\n"

    cluster.compact = True
    cluster.node_count = 0  # With no agent, the store says what it knew at the stop.
    cluster.start()
    assert cluster.running("web") == []
    cluster.stop()

    cluster.node_count = 1
    cluster.start()
    [second] = eventually(lambda: cluster.running("web"))
    assert second["metadata"]["uid"] != first["metadata"]["uid"]
    assert cluster.token == token


def test_deleted_nodes_join_afresh_at_the_next_start(start_cluster):
    cluster = start_cluster(nodes=2)
    before = {node["metadata"]["uid"] for node in cluster.nodes()}
    cluster.apply("web", task=SLEEPER, placement={"constraints": ["node.name == node-1"]})
    [task] = cluster.wait_healthy("web")
    process = psutil.Process(task["status"]["pid"])

    # One agent is told while it runs. The other can learn of it only at the next start.
    unaware = psutil.Process(cluster.kill("agent/node-2", signal.SIGSTOP))
    for node in ("node-1", "node-2"):
        cluster.covey("delete", "node", node)
    eventually(lambda: not process.is_running())
    cluster.stop(signal.SIGKILL)
    unaware.kill()
    cluster.start()

    after = {node["metadata"]["uid"] for node in cluster.nodes()}
    assert len(after - before) == 2
    assert cluster.wait_healthy("web")


def test_a_killed_run_is_replaced_and_its_tasks_are_taken_over(start_cluster):
    cluster = start_cluster(nodes=1)
    cluster.apply("web", task=SLEEPER)
    [task] = cluster.wait_healthy("web")
    earlier = [psutil.Process(cluster.pid(name)) for name in names(cluster)]

    cluster.stop(signal.SIGKILL)
    cluster.start()

    assert not set(earlier) & set(cluster.processes())
    [same] = cluster.wait_healthy("web")
    assert same["status"]["pid"] == task["status"]["pid"]


def test_a_child_that_dies_is_restarted_and_a_frozen_one_still_stops(start_cluster):
    cluster = start_cluster(nodes=1)
    for name in ("redis", "agent/node-1"):
        cluster.restart(name)
        assert f"Restarting {name}" in cluster.output()
    eventually(lambda: cluster.http.get("/v1/join-token").is_success)

    for name in ("redis", "controllers"):
        cluster.kill(name, signal.SIGSTOP)
    assert cluster.stop() == 0
    assert cluster.processes() == []


def test_asking_again_kills_a_task_that_would_use_its_long_grace(start_cluster, tmp_path):
    cluster = start_cluster(nodes=1)
    deaf = ["sh", "-c", 'trap "" TERM; touch "$0"; sleep 600', str(tmp_path / "deaf")]
    cluster.apply("web", task={"command": deaf, "stop": {"grace": "10m"}})
    eventually((tmp_path / "deaf").exists)

    cluster.process.terminate()
    eventually(lambda: "Ctrl-C again" in cluster.output())
    assert cluster.stop() == 0
    assert cluster.processes() == []


def test_a_stop_during_the_start_leaves_nothing(new_cluster):
    cluster = new_cluster()
    cluster.launch()
    eventually((cluster.directory / "logs" / "api.log").exists)
    assert cluster.stop() == 0
    assert cluster.processes() == []


def test_a_second_run_in_the_same_directory_is_refused_and_harms_nothing(cluster):
    result = cluster.covey("dev", "--dir", cluster.directory, "--port", "0", check=False)
    assert result.returncode == 1
    assert f"already running in {cluster.directory} (pid {cluster.process.pid})" in result.stderr
    assert "node-3" in cluster.covey("get", "nodes").stdout


def test_a_busy_port_is_named(new_cluster, free_port):
    port = free_port()
    cluster = new_cluster()
    with socket.create_server(("127.0.0.1", port)):
        result = cluster.covey("dev", "--dir", cluster.directory, "--port", port, check=False)
    assert result.returncode == 1
    assert f"127.0.0.1:{port}: the port is in use" in result.stderr


def test_a_child_that_cannot_start_shows_its_last_lines(new_cluster, tmp_path):
    broken = tmp_path / "nats-server"
    broken.write_text("#!/bin/sh\necho 'unknown field: jetstream'\nexit 3\n")
    broken.chmod(0o755)
    cluster = new_cluster(env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    cluster.launch()
    assert cluster.process.wait(60) == 1
    assert "nats exited with code 3" in cluster.output()
    assert "unknown field: jetstream" in cluster.output()


def test_a_restart_joins_regions_again_only_where_an_address_has_changed(start_cluster):
    cluster = start_cluster(nodes=0, regions=["east", "west"])
    east, west = cluster.regions.values()
    assert (east.peers(), west.peers()) == ({"west": True}, {"east": True})
    east_as_known = west.get("/v1/regions/east")["spec"]
    old_port = httpx2.URL(west.info["nats"]).port
    assert cluster.stop() == 0

    with socket.create_server(("127.0.0.1", old_port)):
        cluster.start()
    new_port = httpx2.URL(west.info["nats"]).port
    assert east.get("/v1/regions/west")["spec"]["address"] == f"127.0.0.1:{new_port}"
    assert new_port != old_port
    assert west.get("/v1/regions/east")["spec"] == east_as_known


def test_two_separate_runs_can_be_joined(cluster, start_cluster, tmp_path):
    other = start_cluster(nodes=0, regions=["far"])
    (tmp_path / "token").write_text(other.token)
    far = ["far", "--url", other.url, "--token-file", tmp_path / "token"]
    cluster.covey("region", "add", *far)
    try:
        eventually(lambda: (cluster.peers(), other.peers()) == ({"far": True}, {"local": True}))
    finally:
        cluster.covey("region", "remove", *far)
    assert (cluster.peers(), other.peers()) == ({}, {})
