"""Updates that go wrong or are held, with real processes."""

import pytest

from tests.support.cluster.gated_app import App
from tests.support.waiting import eventually

CANARY = {"canaries": 1}
QUICK_RETRY = {"delay": "10ms"}


def test_more_replicas_and_a_new_spec_with_canaries_end_with_each_slot_once(cluster, tmp_path):
    app = App(cluster, tmp_path)
    app.deploy("old", replicas=2)
    app.open("new")
    app.apply("new", replicas=4, update={"canaries": 2})
    app.wait_for_canaries(2)
    app.rollout("promote")
    app.wait_for(2, "successful")
    assert app.versions() == [(1, 2), (2, 2), (3, 2), (4, 2)]


def test_a_start_first_update_that_never_turns_healthy_leaves_the_old_tasks(cluster, tmp_path):
    app = App(cluster, tmp_path, replicas=2)
    before = app.deploy("old")
    app.apply("new", update={"order": "start-first", "deadline": "2s"})
    assert "no progress for 2s" in app.wait_for(2, "failed")["reason"]
    app.wait_for(3, "successful")
    assert app.processes() == before


def test_a_rollback_waits_for_every_task_and_is_never_rolled_back(cluster, tmp_path):
    app = App(cluster, tmp_path, replicas=2, update={"parallelism": 2})
    app.deploy("old")
    app.apply("new")
    app.task(2, version=2)
    app.close("old")
    app.crash(1, version=2)
    app.admit(1, version=3)
    app.task(2, version=3)
    assert app.states() == ["successful", "failed", "running"]
    app.crash(2, version=3)
    app.wait_for(3, "failed")
    assert app.states() == ["successful", "failed", "failed"]


@pytest.mark.parametrize("blocker", ["maxPerNode", "port"])
def test_start_first_without_room_names_the_blocker_until_the_deadline(
    cluster, tmp_path, free_port, blocker
):
    spec = {"placement": {"constraints": ["node.name == node-1"]}}
    if blocker == "port":
        blocker = str(port := free_port())
        spec["task"] = {"ports": {"http": {"host": port}}}
    else:
        spec["placement"]["maxPerNode"] = 1
    app = App(cluster, tmp_path, **spec)
    before = app.deploy("old")
    app.apply("new", update={"order": "start-first"})
    eventually(lambda: blocker in cluster.service("web")["status"]["reason"])
    app.apply("new", update={"order": "start-first", "deadline": "2s"})
    assert blocker in app.wait_for(3, "failed")["reason"]
    app.wait_for(4, "successful")
    assert app.processes() == before


def test_broken_tasks_are_all_replaced_at_once_whatever_the_parallelism(cluster, tmp_path):
    app = App(cluster, tmp_path, replicas=3, update={"parallelism": 1})
    app.deploy("old")
    app.close("old")
    eventually(lambda: not any(task["status"]["ready"] for task in app.live()))
    app.apply("fix")
    eventually(lambda: app.versions() == [(1, 2), (2, 2), (3, 2)])
    app.open("fix")
    app.wait_for(2, "successful")


@pytest.mark.parametrize("hold", ["canary", "pause", "halt"])
def test_while_held_an_old_replica_comes_back_on_the_last_good_version(cluster, tmp_path, hold):
    app = App(cluster, tmp_path, replicas=2, restart=QUICK_RETRY)
    app.deploy("old")
    app.apply("new", update=CANARY if hold == "canary" else {"onFailure": "halt"})
    app.task(1, version=2)
    if hold == "pause":
        app.rollout("pause")
    elif hold == "halt":
        app.crash(1, version=2)
        app.wait_for(2, "failed")
    app.crash(2, version=1)
    app.admit(2, version=1)
    assert app.started()[2] == ["old", "old"]
