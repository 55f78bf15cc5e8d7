"""`replace`: a cut-off node keeps its tasks, replacements start, and status says so."""

import os
import signal

from tests.support.partition.cluster import HOME, NODE_TIMEOUT, started
from tests.support.waiting import eventually


def metric(cluster, name, service):
    [line] = [
        line
        for line in cluster.http.get("/metrics").text.splitlines()
        if line.startswith(f"{name}{{") and f'service="{service}"' in line
    ]
    return float(line.split()[-1])


def test_a_replacement_overlaps_visibly_until_the_node_returns(remote, cluster, deploy):
    web = deploy(cluster, "web", on=remote.name)
    [old] = started(web)

    remote.link.cut()
    web.allow(HOME)
    new = web.wait_running(on=HOME)
    assert web.wait_running(on=remote.name).pid == old.pid
    assert [(a.pid, b.pid) for a, b in web.overlaps()] == [(old.pid, new.pid)]
    assert new.epoch > old.epoch
    web.wait_status(desired=1, running=1, ready=1, contested=1)
    assert metric(cluster, "covey_service_contested_slots", "web") == 1
    assert "contested" in cluster.covey("status", check=False).stdout.lower()

    remote.link.mend()
    web.wait_gone(on=remote.name)
    web.wait_status(health="healthy", ready=1, lost=0, contested=0)
    assert metric(cluster, "covey_service_contested_slots", "web") == 0
    assert web.wait_running().pid == new.pid


def test_a_service_pinned_to_a_returning_node_never_runs_twice_there(remote, cluster, deploy):
    pinned = deploy(cluster, "pinned", on=remote.name, grace=2)
    daemon = deploy(cluster, "daemon", on=remote.name, grace=2, mode="global")
    before = started(pinned, daemon)

    remote.link.cut()
    for witness, old in zip((pinned, daemon), before, strict=True):
        witness.wait_status(health="down", desired=1, running=0)
        assert witness.wait_running().pid == old.pid

    remote.link.mend()
    for witness in (pinned, daemon):
        witness.wait_status(health="healthy", ready=1, lost=0, contested=0)
        [task] = cluster.running(witness.name)
        eventually(lambda w=witness, t=task: w.copies()[-1].epoch == t["spec"]["epoch"])
        witness.assert_one_at_a_time()


def test_the_tasks_of_a_dead_node_stop_counting(remote, cluster, deploy):
    services = {
        policy: deploy(cluster, f"dead-{policy}", on=remote.name, disconnect={"policy": policy})
        for policy in ("replace", "wait")
    }
    copies = started(*services.values())

    remote.link.cut()
    remote.kill_agent()
    remote.kill_runner()
    for copy in copies:
        os.kill(copy.pid, signal.SIGKILL)
    for witness in services.values():
        witness.wait_status(health="down", desired=1, running=0, ready=0)
        assert metric(cluster, "covey_service_replicas_running", witness.name) == 0
        assert cluster.covey("status", witness.name, check=False).returncode == 3
        assert remote.name in cluster.covey("why", witness.name, check=False).stdout

    services["replace"].allow(HOME)
    services["replace"].wait_running(on=HOME)
    services["replace"].wait_status(desired=1, running=1, ready=1)
    assert services["wait"].status()["running"] == 0


def test_a_task_lost_for_too_long_is_orphaned_and_is_stopped_if_it_turns_up(
    join_remotes, start_cluster, deploy
):
    cluster = start_cluster(nodes=1, node_timeout=NODE_TIMEOUT, env={"COVEY_ORPHAN_AFTER": "3s"})
    [remote] = join_remotes(cluster, 1)
    web = deploy(cluster, "web", on=remote.name)
    [old] = started(web)

    remote.link.cut()
    web.allow(HOME)
    new = web.wait_running(on=HOME)
    eventually(lambda: web.tasks()[0]["status"]["state"] == "orphaned")
    web.wait_status(health="healthy", lost=0, contested=0)
    assert web.wait_running(on=remote.name).pid == old.pid

    remote.link.mend()
    web.wait_gone(on=remote.name)
    assert web.tasks()[0]["status"]["state"] == "orphaned"
    assert web.wait_running().pid == new.pid
