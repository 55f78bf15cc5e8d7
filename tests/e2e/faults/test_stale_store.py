"""Faults in which the store does not show what really runs: silence, a flush and a clone."""

import signal
import subprocess

import psutil
import redis

from covey.agent.drivers.process.runner.control import stop_runner
from tests.support.backup.store import restore
from tests.support.cluster.workloads import QUICK, SLEEP, node_states, processes, shell
from tests.support.waiting import eventually

ROUTES = ("/v1/endpoints", "/v1/discovery/prometheus", "/v1/discovery/traefik")
WEB = {"task": SLEEP | {"ports": {"a": {}}}, "endpoints": {"a": {"port": "a"}}, "update": QUICK}


def targets(cluster):
    return cluster.get("/v1/discovery/prometheus")


def test_when_all_agents_freeze_no_address_or_task_is_lost(start_cluster):
    cluster = start_cluster(node_timeout="3s")
    cluster.apply("web", replicas=6, **WEB)
    before, listed = processes(cluster.wait_healthy("web")), targets(cluster)

    def unharmed_until(condition):
        def look():
            assert targets(cluster) == listed
            return condition()

        eventually(look)

    nodes = list(node_states(cluster))
    for node in nodes:
        cluster.kill(f"agent/{node}", signal.SIGSTOP)
    unharmed_until(lambda: cluster.service("web")["status"]["lost"] == 6)
    assert cluster.covey("status", check=False).returncode != 0
    for node in nodes:
        cluster.kill(f"agent/{node}", signal.SIGCONT)
        unharmed_until(lambda node=node: node_states(cluster)[node] == "ready")
    cluster.wait_healthy("web")
    assert processes(cluster.tasks("web")) == before


def test_from_a_flush_to_the_restore_discovery_refuses_and_status_says_why(start_cluster, tmp_path):
    cluster, file = start_cluster(nodes=1, node_timeout="5s"), tmp_path / "backup"
    cluster.apply("web", **WEB)
    before, listed = processes(cluster.wait_healthy("web")), targets(cluster)
    cluster.covey("backup", file)
    with redis.Redis.from_url(cluster.info["redis"]) as client:
        client.flushall()

    def named():
        answers = [cluster.http.get(route) for route in ROUTES]
        assert [answer.status_code for answer in answers] == [503] * 3
        return "another store" in answers[0].text

    eventually(named, timeout=60)
    status = cluster.covey("status", check=False)
    assert status.returncode == 3
    assert "node-1" in status.stdout + status.stderr
    document = {
        "apiVersion": "covey/v1",
        "kind": "Service",
        "metadata": {"name": "web"},
        "spec": WEB,
    }
    assert cluster.http.post("/v1/apply", json={"items": [document]}).status_code == 409
    assert restore(cluster.info["redis"], file).returncode == 0
    assert targets(cluster) == listed
    assert processes(cluster.wait_healthy("web")) == before


def test_a_copy_of_an_agents_directory_runs_no_fenced_task_and_ends_no_lease(
    start_cluster, spawn, tmp_path
):
    cluster, overlaps = start_cluster(nodes=1, node_timeout="3s"), tmp_path / "overlaps"
    script = f"exec 9> {tmp_path}/lock; flock -n 9 || touch {overlaps}; exec sleep 600"
    task = shell(script, stop={"grace": "1s"})
    cluster.apply("one", task=task, disconnect={"policy": "fence", "after": "6s"}, update=QUICK)
    before = processes(cluster.wait_healthy("one"))
    [identity], copy = cluster.directory.glob("**/identity.json"), tmp_path / "copy"
    subprocess.run(["cp", "-a", identity.parent, copy], check=True)
    options = {"agent_dir": copy, "allow": "process", "docker_socket": "off"}
    clone = spawn(cluster, "agent", "--name", "node-1", **options)
    try:
        eventually(lambda: "is being refused" in cluster.covey("status", check=False).stdout)
        eventually(lambda: "another machine is running as node node-1" in clone.log.read_text())
        assert processes(cluster.tasks("one")) == before
        assert "cannot join" not in cluster.log("agent/node-1")

        cluster.kill("agent/node-1", signal.SIGSTOP)
        eventually(lambda: {t["metadata"]["name"] for t in cluster.running("one")} - before.keys())
        assert not any(map(psutil.Process.is_running, before.values()))
        assert not overlaps.exists()
    finally:
        clone.kill()
        clone.wait()
        stop_runner(copy)
        cluster.kill("agent/node-1")  # Else covey dev would wait for it to report the copy's task.
