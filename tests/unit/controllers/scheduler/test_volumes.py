from collections import Counter
from random import Random

import pytest

from covey.controllers.domain.volumes.slots import remove_volume
from covey.schemas import Node
from covey.schemas.errors import NotAllowed
from covey.schemas.objects.task import Cause
from covey.schemas.objects.volume import Volume
from tests.support.controllers.plan import plan
from tests.support.controllers.world import World


def storing(*names, **task):
    return {"volumes": [{"name": name, "path": name} for name in names or ["data"]], **task}


def volumes(world):
    return {volume.metadata.name: volume for volume in world.view.all(Volume).values()}


def delete_volume(world, name):
    world.request(lambda decision: remove_volume(world.view, volumes(world)[name], decision))


def homes(world):
    return {task.slot: (task.node, task.placement.volumes["data"].uid) for task in world.live()}


@pytest.fixture
def world():
    """After every commit, each volume has at most one unfinished task, which is on its node."""
    world = World()

    def check():
        holds = [
            (h.uid, task.node) for task in world.live() for h in task.placement.volumes.values()
        ]
        nodes = {volume.metadata.uid: volume.spec.node for volume in volumes(world).values()}
        assert all(count == 1 for count in Counter(uid for uid, _ in holds).values())
        assert all(nodes.get(uid, node) == node for uid, node in holds)

    world.observers.append(check)
    return world


def test_slots_keep_their_volumes_through_crashes_updates_scaling_and_deletion(world):
    world.deploy(replicas=3, task=storing())
    first = homes(world)
    assert sorted(volumes(world)) == ["web.data.1", "web.data.2", "web.data.3"]
    assert not world.task(1).placement.volumes["data"].used
    world.crash(2)
    world.wait("5s")
    assert homes(world) == first
    world.deploy(replicas=3, task=storing(env={"A": "b"}))
    world.scale(1)
    world.scale(3)
    assert homes(world) == first
    world.delete()
    world.collect()
    world.deploy(replicas=3, task=storing())
    assert homes(world) == first
    assert all(task.placement.volumes["data"].used for task in world.live())


def test_a_slot_waits_for_its_lost_node_and_keeps_its_task(world):
    world.deploy(command="linger", task=storing())
    old, first = world.task(1), homes(world)
    world.cut_off(old.node)
    [staged] = world.surges()
    assert (staged.node, staged.status.cause) == (None, Cause.VOLUME)
    assert f"Its volume is on {old.node}, which is down." in world.status().reason
    assert "gone for good, `covey delete volume web.data.1`" in world.status().reason
    world.reconnect(old.node)
    assert (homes(world), world.task(1).metadata.uid) == (first, old.metadata.uid)


def test_a_task_does_not_run_on_with_a_deleted_volume_when_its_node_returns(world):
    world.deploy(task=storing())
    old = world.task(1)
    for node in world.view.all(Node).keys() - {old.node}:
        world.set_availability(node, "cordoned")
    world.cut_off(old.node)
    delete_volume(world, "web.data.1")
    world.reconnect(old.node)
    assert homes(world)[1] == (old.node, volumes(world)["web.data.1"].metadata.uid)
    assert world.task(1).metadata.uid != old.metadata.uid


def test_a_staged_task_that_never_starts_leaves_no_volume(world):
    world.deploy()
    old, made = world.task(1), world.record(lambda: set(volumes(world)))
    world.apply(command="unpullable", task=storing())
    world.wait("20m")
    assert world.task(1).metadata.uid == old.metadata.uid
    assert not any(made)
    world.deploy(task=storing())
    [hold] = world.task(1).placement.volumes.values()
    assert (hold.uid, hold.used) == (volumes(world)["web.data.1"].metadata.uid, False)


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"ports": {"sql": {"host": 5432}}}, "has port 5432 in use there. Choose another port"),
        ({"resources": {"memory": "512Gi"}}, "512Gi of memory. Ask for less"),
        ({"image": "db"}, "the docker driver. Start an agent"),
    ],
)
def test_advice_names_the_cause_and_spares_the_data(world, change, advice):
    world.deploy(task=storing())
    beside = {"constraints": [f"node.name == {world.task(1).node}"]}
    world.deploy("other", task={"ports": {"sql": {"host": 5432}}}, placement=beside)
    [unfit] = plan(world, task=storing(**change)).unfit
    assert advice in unfit.reason
    assert "delete" not in unfit.reason


def test_deleting_the_volume_frees_the_slot(world):
    world.deploy(task=storing())
    old = world.task(1)
    with pytest.raises(NotAllowed, match=f"in use by the task {old.metadata.name}"):
        delete_volume(world, "web.data.1")
    world.cut_off(old.node)
    delete_volume(world, "web.data.1")
    new = world.task(1)
    assert new.node == volumes(world)["web.data.1"].spec.node != old.node
    assert new.placement.volumes["data"].uid != old.placement.volumes["data"].uid
    assert not new.placement.volumes["data"].used


def test_a_lost_task_that_would_carry_on_keeps_its_volume(world):
    world.deploy(task=storing(), disconnect={"policy": "wait", "after": "1h"})
    world.cut_off(world.task(1).node)
    with pytest.raises(NotAllowed, match="covey delete node"):
        delete_volume(world, "web.data.1")


def test_a_new_node_of_the_same_name_is_told_that_there_was_data(world):
    world.deploy(task=storing())
    node = world.task(1).node
    world.delete_node(node)
    world.wait("1m")
    assert f"{node}, which is no longer in the cluster" in world.task(1).status.reason
    del world.fleet.silent_since[node]
    world.add_node(node)
    assert (world.task(1).node, world.task(1).placement.volumes["data"].used) == (node, True)


def test_a_volume_on_which_nothing_has_started_is_not_used(world):
    world.fleet.rejecting.update(world.view.all(Node))
    world.apply(task=storing())
    world.wait("3m")
    world.fleet.rejecting.clear()
    world.run_until(lambda: world.task(1).serving)
    assert not world.task(1).placement.volumes["data"].used


def test_a_drain_stops_pinned_tasks_in_turn_or_at_its_deadline_and_surges_none(world):
    world.deploy(replicas=6, task=storing())
    first, surges = homes(world), world.record(world.surges)
    world.drain("node-1", "10m")
    assert len([task for task in world.wanted() if task.node is None]) == 1
    world.wait("11m")
    waiting = [task for task in world.wanted() if task.node is None]
    assert len(waiting) == 2
    assert all(task.status.reason.endswith("`covey node uncordon node-1`.") for task in waiting)
    assert "node-1" not in {task.node for task in world.live()}
    world.set_availability("node-1", "active")
    assert homes(world) == first
    assert not any(surges)


def test_a_slot_waits_for_room_on_its_own_node_while_new_slots_go_elsewhere(world):
    big = {"resources": {"memory": "5Gi"}}
    world.deploy(task=storing(**big))
    node = world.task(1).node
    world.scale(0)
    world.deploy("hog", task=big, placement={"constraints": [f"node.name == {node}"]})
    world.scale(2)
    assert f"{node}, which cannot take it: it needs 5Gi of memory" in world.task(1).status.reason
    assert world.task(2).serving
    world.delete("hog")
    assert world.task(1).node == node


def test_a_volume_that_is_added_later_joins_the_slots_others(world):
    world.deploy(task=storing())
    node = world.task(1).node
    world.drain(node)
    world.apply(task=storing("logs"))
    assert world.task(1).status.cause is Cause.VOLUME
    world.set_availability(node, "active")
    assert {volume.spec.node for volume in volumes(world).values()} == {node}
    assert list(world.task(1).placement.volumes) == ["logs"]


def test_a_global_service_has_a_volume_on_each_node(world):
    world.deploy(mode="global", task=storing())
    first = homes(world)
    assert sorted(volumes(world)) == [f"web.data.node-{n}" for n in (1, 2, 3)]
    world.drain("node-2")
    world.set_availability("node-2", "active")
    world.deploy(mode="global", task=storing(env={"A": "b"}))
    assert homes(world) == first


def test_a_plan_sees_volumes_and_makes_none(world):
    assert plan(world, replicas=2, task=storing()).reached == 2
    assert not volumes(world)
    world.deploy(task=storing())
    elsewhere = {"constraints": [f"node.name != {world.task(1).node}"]}
    found = plan(world, task=storing(), placement=elsewhere)
    assert [unfit.cause for unfit in found.unfit] == [Cause.VOLUME]
    assert found.stall


@pytest.mark.parametrize("seed", range(10))
def test_no_order_of_events_puts_two_tasks_on_a_volume(world, seed):
    random = Random(seed)
    mode = {"mode": "global"} if seed % 3 == 0 else {}

    def apply(_):
        task = random.choice([storing(), storing("data", "logs"), storing("logs"), {}])
        size = mode or {"replicas": random.randint(0, 4)}
        order = "stop-first" if task else "start-first"
        command = random.choice(["run", "linger", "crash"])
        world.apply(command=command, task=task, update={"order": order}, **size)

    def end(node):
        for task in world.live():
            if task.node == node and not task.status.lost:
                world.exit(task)

    def recover(node):
        world.reconnect(node)
        world.set_availability(node, "active")

    events = [apply, apply, end, recover, recover, world.cut_off, world.drain]
    events += [lambda _: world.wait("20s"), lambda _: world.service() and world.delete()]
    for _ in range(40):
        random.choice(events)(f"node-{random.randint(1, 3)}")
        assert len({(v.slot, v.spec.node) for v in volumes(world).values()}) == len(
            {volume.slot for volume in volumes(world).values()}
        )
