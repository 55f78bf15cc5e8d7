"""Slots of replicated services: creation, scaling, deletion and placement over time."""

import pytest

from covey.schemas import Deployment, ServiceVersion
from covey.schemas.errors import NotAllowed
from tests.support.controllers.world import World


def test_a_new_service_fills_every_slot_at_once(world):
    world.apply(replicas=5, update={"parallelism": 1})
    assert [task.slot for task in world.live()] == [1, 2, 3, 4, 5]
    assert (world.status().health, world.status().ready) == ("healthy", 5)


def test_no_replicas_is_healthy(world):
    world.deploy(replicas=0)
    assert (world.status().health, world.status().desired) == ("healthy", 0)


def test_scaling_down_removes_the_highest_slots_and_makes_no_version(world):
    world.deploy(replicas=4)
    kept = world.live()[:2]
    world.scale(2)
    assert world.tasks() == kept
    assert world.status().version == 1


def test_scaling_up_again_waits_for_a_predecessor_that_is_still_stopping(world):
    world.deploy(replicas=2, command="linger")
    old = world.task(2)
    world.scale(1)
    world.scale(2)
    assert world.task(2).spec.desired == "standby"
    assert world.status().health == "progressing"
    world.exit(old)
    assert world.task(2).serving
    assert world.task(2).spec.epoch > old.spec.epoch


def test_deleting_a_service_leaves_nothing(world):
    world.deploy(replicas=2)
    world.apply(replicas=2, command="other")
    world.delete()
    assert not world.tasks()
    assert not world.view.all(ServiceVersion)
    assert not world.view.all(Deployment)


def test_a_recreated_service_waits_for_the_deleted_ones_tasks(world):
    world.deploy(command="linger")
    old = world.task(1)
    world.delete()
    world.apply()
    assert world.status().running == 0
    world.exit(old)
    assert world.status().health == "healthy"
    assert world.task(1).spec.epoch > old.spec.epoch


def test_a_mode_cannot_be_changed_nor_a_global_service_scaled(world):
    world.apply(mode="global")
    with pytest.raises(NotAllowed, match="delete the service first"):
        world.apply(replicas=1)
    with pytest.raises(NotAllowed, match="cannot be scaled"):
        world.scale(2)


def test_a_task_that_fits_nowhere_ends_at_once_when_superseded(world):
    world.apply(task={"resources": {"memory": "1Ti"}})
    stuck = world.task(1)
    world.apply()
    first = world.tasks()[0]
    assert (first.metadata.uid, first.status.state) == (stuck.metadata.uid, "stopped")
    assert stuck.metadata.name not in world.fleet.started
    assert world.task(1).serving


def test_a_task_waiting_for_its_only_node_starts_when_it_returns_despite_an_edit(world):
    pinned = {"constraints": ["node.name == node-2"]}
    world.cut_off("node-2")
    world.apply(placement=pinned)
    world.apply(placement=pinned, labels={"team": "shop"})
    assert world.status().health == "down"
    world.reconnect("node-2")
    assert world.status().health == "healthy"


def test_the_task_that_does_not_fit_gives_the_numbers_and_starts_when_the_other_exits():
    world = World(nodes=1, memory="3Gi")
    world.apply(replicas=2, task={"resources": {"memory": "2Gi"}}, restart={"when": "never"})
    assert world.status().health == "degraded"
    assert "1 of 2 replicas cannot be placed. It needs 2Gi" in world.status().reason
    assert "1Gi" in world.status().reason
    (running,) = world.live()
    world.exit(running, 0)
    assert [task.slot for task in world.live()] == [3 - running.slot]


def test_a_slow_stopping_task_keeps_its_port_until_it_has_exited():
    world = World(nodes=1)
    ports = {"ports": {"http": {"host": 8080}}}
    world.apply("old", command="linger", task=dict(ports))
    holder = world.task(1, "old")
    world.delete("old")
    world.apply("new", task=ports)
    assert not world.live("new")
    world.exit(holder)
    assert world.task(1, "new").placement.ports == {"http": 8080}


def test_a_task_moves_when_its_node_stops_meeting_a_constraint(world):
    world.deploy(placement={"constraints": ["node.labels.zone != c"]}, restart={"when": "never"})
    before = world.task(1)
    world.label(before.node, zone="c")
    assert world.task(1).serving
    assert world.task(1).node != before.node
    assert "node.labels.zone != c" in world.tasks()[0].spec.retired_because


def test_a_dead_nodes_tasks_are_replaced_and_stopped_if_it_returns(world):
    world.deploy(replicas=3, restart={"when": "never"})
    world.cut_off("node-1")
    assert (world.status().ready, world.status().contested) == (3, 1)
    world.reconnect("node-1")
    assert (len(world.live()), world.status().contested) == (3, 0)


def test_a_name_can_be_used_again_while_the_reaper_is_down(world):
    world.deploy()
    world.stopped.add("reaper")
    world.delete()
    world.deploy()
    old, new = world.tasks()
    assert (old.status.state, old.spec.retired_because) == ("stopped", "its service was deleted")
    assert new.serving
