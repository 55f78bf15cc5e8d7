"""Placement, slots and restarts on a real cluster."""

import os
import signal
import socket
import sys
from collections import Counter
from datetime import datetime, timedelta
from itertools import pairwise

from tests.support.cluster.workloads import (
    QUICK,
    SLEEP,
    in_state,
    node_of,
    on,
    processes,
    shell,
    state,
)
from tests.support.waiting import eventually


def lingering(release, **task):
    """Ignores the stop signal, and exits once the file `release` exists."""
    script = 'trap "" TERM; touch up; until [ -e "$RELEASE" ]; do sleep 0.05; done'
    check = {"command": ["test", "-e", "up"]}
    return shell(script, env={"RELEASE": str(release)}, check=check, stop={"grace": "5m"}, **task)


def moment(task, field):
    return datetime.fromisoformat(task["status"][field])


def blocked(cluster, name):
    return [task for task in in_state(cluster, name, "pending") if task["status"]["reason"]]


def most_of_a_node(cluster):
    memory = cluster.nodes()[0]["status"]["capacity"]["memory"]
    return SLEEP | {"resources": {"memory": memory * 2 // 3}}


def test_a_global_task_held_for_memory_starts_within_a_second_of_the_room(start_cluster):
    # With this timeout no heartbeat is due during the test, so nothing else wakes the dispatcher.
    cluster = start_cluster(nodes=1, compact=False, node_timeout="1h")
    big = most_of_a_node(cluster)

    def wait_for_room(attempt):
        cluster.apply(f"hog{attempt}", task=big, restart={"when": "never"})
        [hog] = cluster.wait_healthy(f"hog{attempt}")
        cluster.apply("daemon", mode="global", task=big)
        [held] = eventually(lambda: blocked(cluster, "daemon"))
        assert "of memory" in held["status"]["reason"]
        os.kill(hog["status"]["pid"], signal.SIGKILL)
        [started] = cluster.wait_healthy("daemon")
        assert started["metadata"]["uid"] == held["metadata"]["uid"]
        [ended] = cluster.tasks(f"hog{attempt}")
        cluster.delete_services()
        return moment(started, "startedAt") - moment(ended, "finishedAt")

    # It takes milliseconds. The further tries are for a machine that stalls.
    assert any(wait_for_room(attempt) < timedelta(seconds=1) for attempt in range(5))


def test_a_task_that_fits_nowhere_ends_unplaced_when_superseded(cluster):
    cluster.apply("web", task=SLEEP | {"resources": {"memory": "100Ti"}})
    eventually(lambda: blocked(cluster, "web"))
    cluster.apply("web", task=SLEEP)
    cluster.wait_healthy("web")
    [old] = in_state(cluster, "web", "stopped")
    assert old["placement"] is None


def test_a_task_waiting_for_its_only_node_starts_on_its_return_despite_an_edit(start_cluster):
    cluster = start_cluster(nodes=1, node_timeout="3s")
    cluster.kill("agent/node-1", signal.SIGSTOP)
    eventually(lambda: cluster.nodes()[0]["status"]["state"] == "down")
    cluster.apply("web", task=SLEEP)
    eventually(lambda: blocked(cluster, "web"))
    cluster.apply("web", task=SLEEP, labels={"team": "shop"})
    cluster.resume()
    assert len(cluster.wait_healthy("web")) == 1


def test_a_global_task_that_did_not_fit_a_new_node_is_retried_when_the_node_changes(start_cluster):
    cluster = start_cluster(nodes=0)
    cluster.apply("daemon", mode="global", task=SLEEP | {"resources": {"memory": "2Gi"}})
    cluster.stop()
    cluster.node_count, cluster.args = 1, ["--node-memory", "1Gi"]
    cluster.start()
    [held] = eventually(lambda: blocked(cluster, "daemon"))
    cluster.stop()
    cluster.args = ["--node-memory", "4Gi"]
    cluster.start()
    [task] = cluster.wait_healthy("daemon")
    assert task["metadata"]["uid"] == held["metadata"]["uid"]


def test_the_task_without_room_gives_the_numbers_and_starts_when_the_other_exits(cluster):
    spec = {"placement": on("node-1"), "restart": {"when": "never"}}
    cluster.apply("web", replicas=2, task=most_of_a_node(cluster), **spec)
    [held] = eventually(lambda: blocked(cluster, "web"))
    assert "of memory; the most free is" in held["status"]["reason"]
    [first] = eventually(lambda: cluster.running("web"))
    os.kill(first["status"]["pid"], signal.SIGKILL)
    eventually(lambda: [t for t in cluster.running("web") if t["spec"] == held["spec"]])


def test_spread_evens_out_zones_and_then_nodes(start_cluster):
    cluster = start_cluster(nodes=5)
    for number, zone in enumerate("abbbb", 1):
        cluster.covey("node", "label", f"node-{number}", f"zone={zone}")
    cluster.apply("web", replicas=8, task=SLEEP, placement={"spread": ["node.labels.zone"]})
    counts = Counter(map(node_of, cluster.wait_healthy("web")))
    assert [counts[f"node-{number}"] for number in range(1, 6)] == [4, 1, 1, 1, 1]


def test_a_task_that_fails_on_one_node_goes_to_another_and_a_new_version_starts_clean(
    cluster, tmp_path
):
    cursed = tmp_path / "cursed"
    script = (
        f"[ -e {cursed} ] || echo $COVEY_NODE > {cursed}; ! grep -q $COVEY_NODE {cursed} || exit 1"
    )
    cluster.apply("web", task=shell(f"{script}; exec sleep 600"), restart={"delay": "10ms"})
    [failed] = eventually(lambda: in_state(cluster, "web", "failed"))
    [task] = eventually(lambda: cluster.running("web"))
    assert node_of(task) != node_of(failed)
    cluster.apply("web", task=SLEEP, update=QUICK)
    [fresh] = cluster.wait_healthy("web")
    assert fresh["spec"]["restarts"] is None


def test_a_slow_stopping_task_keeps_its_port_until_it_has_exited(cluster, tmp_path, free_port):
    ports = {"http": {"host": free_port()}}
    cluster.apply("old", task=lingering(tmp_path / "go", ports=ports), placement=on("node-1"))
    cluster.wait_healthy("old")
    cluster.delete("old")
    eventually(lambda: not cluster.tasks("old")[0]["status"]["ready"])
    cluster.apply("new", task=SLEEP | {"ports": ports}, placement=on("node-1"))
    [held] = eventually(lambda: blocked(cluster, "new"))
    (tmp_path / "go").touch()
    assert str(ports["http"]["host"]) in held["status"]["reason"]
    cluster.wait_healthy("new")


def test_scaling_up_again_starts_nothing_beside_a_stopping_predecessor(cluster, tmp_path):
    release = tmp_path / "go"
    cluster.apply("web", replicas=3, task=lingering(release))
    cluster.wait_healthy("web")
    try:
        cluster.apply("web", replicas=2, task=lingering(release))
        [leaving] = eventually(
            lambda: [t for t in cluster.tasks("web") if t["spec"]["desired"] == "remove"]
        )
        cluster.apply("web", replicas=3, task=lingering(release))
        [waiting] = eventually(lambda: in_state(cluster, "web", "pending"))
        assert (leaving["spec"]["slot"], waiting["spec"]["slot"]) == (3, 3)
        assert waiting["spec"]["desired"] == "standby"
    finally:
        release.touch()
    eventually(
        lambda: [
            t
            for t in cluster.tasks("web")
            if t["spec"]["slot"] == 3
            and t["placement"]
            and t["spec"]["epoch"] >= waiting["spec"]["epoch"]
        ]
    )


def test_failures_to_start_back_off(cluster):
    restart = {"delay": "100ms", "attempts": 3}
    cluster.apply("web", task={"command": ["no-such-program"]}, restart=restart)
    eventually(lambda: "used up" in cluster.service("web")["status"]["reason"])
    tasks = sorted(cluster.tasks("web"), key=lambda task: task["spec"]["epoch"])
    assert [state(task) for task in tasks] == ["failed"] * 4
    for (before, after), delay in zip(pairwise(tasks), (100, 200, 400), strict=True):
        waited = datetime.fromisoformat(after["placement"]["at"]) - moment(before, "finishedAt")
        assert waited >= timedelta(milliseconds=delay)


def test_a_dynamic_port_that_something_else_holds_is_swapped_for_another(cluster):
    cluster.kill("agent/node-1", signal.SIGSTOP)
    task = SLEEP | {"ports": {"http": {}}}
    cluster.apply("web", task=task, placement=on("node-1"), restart={"when": "never"})
    [first] = eventually(lambda: in_state(cluster, "web", "assigned"))
    stolen = first["placement"]["ports"]["http"]
    with socket.create_server(("127.0.0.1", stolen)):
        cluster.resume()
        [second] = cluster.wait_healthy("web")
    assert second["placement"]["ports"]["http"] != stolen


def test_a_changed_spec_replaces_every_process(cluster):
    cluster.apply("web", replicas=3, task=SLEEP, update=QUICK)
    before = processes(cluster.wait_healthy("web"))
    cluster.apply("web", replicas=3, task={"command": ["sleep", "601"]}, update=QUICK)
    after = processes(cluster.wait_healthy("web"))
    assert [process.cmdline() for process in after.values()] == [["sleep", "601"]] * 3
    assert not any(process.is_running() for process in before.values())


def test_a_fixed_port_passes_between_two_nodes_of_one_machine(cluster, free_port):
    listen = (
        "import os, socket; socket.create_server(('', int(os.environ['COVEY_PORT_P']))).accept()"
    )
    task = {"command": [sys.executable, "-c", listen], "ports": {"p": {"host": free_port()}}}
    for node in ("node-1", "node-2"):
        placement = {"constraints": [f"node.name == {node}"]}
        cluster.apply("web", task=task, placement=placement, update={"minHealthy": "1s"})
        cluster.covey("rollout", "status", "web")
        assert [each["placement"]["node"] for each in cluster.running("web")] == [node]
