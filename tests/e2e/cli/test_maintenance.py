"""Cordoning and draining nodes."""

import pytest

from tests.support.cli.command import in_background, manifest
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def uncordon_afterwards(cluster):
    yield
    for node in cluster.nodes():
        path = f"/v1/nodes/{node['metadata']['name']}/availability"
        cluster.request("PUT", path, json={"availability": "active"})


def by_node(cluster, service):
    return {task["placement"]["node"]: task for task in cluster.running(service)}


def read_until(process, text):
    assert any(text in line for line in process.stdout), process.stderr.read()


def test_a_drain_is_done_only_when_a_slow_task_has_exited(covey, cluster, tmp_path):
    release = tmp_path / "release"
    script = (
        f"trap 'until [ -e {release} ]; do sleep 0.05; done; exit' TERM; "
        "touch up; while :; do sleep 0.1; done"
    )
    task = {"check": {"command": ["test", "-e", "up"]}, "stop": {"grace": "5m"}}
    assert covey("apply", "-f", "-", input=manifest(script=script, task=task)).code == 0
    [node] = by_node(cluster, "web")
    try:
        with in_background(cluster, "node", "drain", node) as draining:
            read_until(draining, "is stopping")
            impatient = covey("node", "drain", node, "--timeout", "100ms")
            assert impatient.code == 3
            assert "timed out with 1 task left" in impatient.err
            assert draining.poll() is None
            release.touch()
            assert f"{node}: drained" in draining.communicate()[0]
            assert draining.returncode == 0
    finally:
        release.touch()
    assert node not in by_node(cluster, "web")
    assert cluster.get(f"/v1/nodes/{node}")["spec"]["availability"] == "draining"


def test_a_task_that_is_never_restarted_still_moves(covey, cluster):
    assert covey("apply", "-f", "-", input=manifest(restart={"when": "never"})).code == 0
    [node] = by_node(cluster, "web")
    assert covey("node", "drain", node).code == 0
    [moved] = cluster.wait_healthy("web")
    assert moved["placement"]["node"] != node


def test_a_cordoned_node_keeps_its_tasks_and_is_updated_once_uncordoned(covey, cluster):
    assert covey("apply", "-f", "-", input=manifest("each", mode="global")).code == 0
    kept = by_node(cluster, "each")["node-1"]
    assert covey("node", "cordon", "node-1") == (0, "node-1: cordoned\n", "")

    updated = manifest("each", script="exec sleep 601", mode="global")
    assert covey("apply", "-f", "-", "-d", input=f"{updated}\n{manifest(replicas=3)}").code == 0
    assert "node-1" not in {task["placement"]["node"] for task in cluster.wait_healthy("web")}
    eventually(lambda: sum(t["spec"]["version"] == 2 for t in cluster.running("each")) == 2)
    assert by_node(cluster, "each")["node-1"]["status"]["pid"] == kept["status"]["pid"]

    assert covey("node", "uncordon", "node-1").code == 0
    eventually(lambda: [t["spec"]["version"] for t in cluster.running("each")] == [2, 2, 2])


def test_a_stuck_drain_says_why_and_ends_when_called_off_or_at_its_deadline(covey, cluster):
    pinned = manifest(placement={"constraints": ["node.name == node-1"]})
    assert covey("apply", "-f", "-", input=pinned).code == 0
    [task] = cluster.running("web")
    with in_background(cluster, "node", "drain", "node-1") as draining:
        pending = eventually(
            lambda: [
                surge["status"]["reason"]
                for surge in cluster.get("/v1/tasks", surge=True)["items"]
                if surge["status"]["cause"]
            ]
        )
        read_until(draining, f"waits for its replacement: {pending[0]}")
        assert ",surge" in covey("get", "tasks").out
        assert "Drain deadline:" in covey("describe", "node", "node-1").out
        assert covey("node", "uncordon", "node-1").code == 0
        assert "called off" in draining.communicate()[1]
        assert draining.returncode == 3
    assert task["status"]["pid"] in {each["status"]["pid"] for each in cluster.running("web")}

    assert covey("node", "drain", "node-1", "--deadline", "100ms").code == 0
    assert cluster.running("web") == []
