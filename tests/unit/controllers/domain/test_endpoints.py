"""What is listed at each moment of a rollout, a partition or a deletion."""

import pytest

from covey.controllers.domain.endpoints import endpoints_of

TASK = {"ports": {"http": {}}}


def web(*tags):
    return {"web": {"port": "http", "tags": tags}}


def listed(world):
    """Each endpoint's tags, and the names of its tasks."""
    return {
        endpoints.metadata.name: (endpoints.tags, {address.task for address in endpoints.addresses})
        for endpoints in endpoints_of(world.view, world.service())
    }


def names(tasks):
    return {task.metadata.name for task in tasks}


def test_a_task_is_listed_only_while_it_is_ready(world):
    world.deploy(task=TASK, endpoints=web("a"))
    task = world.task(1)
    world.set_ready(task, False)
    assert listed(world) == {"web": (("a",), set())}
    world.set_ready(task, True)
    [address] = endpoints_of(world.view, world.service())[0].addresses
    assert (address.host, address.port) == (f"{task.node}.test", task.placement.ports["http"])


def test_a_node_that_returns_in_time_is_back_in_discovery(world):
    disconnect = {"policy": "wait", "after": "10m"}
    world.deploy(replicas=3, task=TASK, endpoints=web(), disconnect=disconnect)
    before = endpoints_of(world.view, world.service())
    world.cut_off("node-2")
    world.wait("9m")
    [during] = endpoints_of(world.view, world.service())
    assert sorted(address.node for address in during.addresses) == ["node-1", "node-3"]
    world.reconnect("node-2")
    assert endpoints_of(world.view, world.service()) == before


def test_renaming_an_endpoint_keeps_to_parallelism_and_pause(world):
    world.deploy(replicas=3, task=TASK, endpoints=web("a"))
    world.apply(replicas=3, task=TASK, endpoints={"site": {"port": "http"}})
    world.rollout("pause")
    world.wait("1m")
    assert {name: len(tasks) for name, (_, tasks) in listed(world).items()} == {"site": 1, "web": 2}
    world.rollout("resume")
    world.wait("1m")
    assert listed(world) == {"site": ((), names(world.wanted()))}


def test_tags_change_once_most_addresses_run_the_new_version(world):
    world.deploy(replicas=4, task=TASK, endpoints=web("old"))
    seen = world.record(lambda: (world.versions().count(2), listed(world)["web"][0][0]))
    world.deploy(replicas=4, task=TASK, endpoints=web("new"))
    assert set(seen) == {(0, "old"), (1, "old"), (2, "old"), (3, "new"), (4, "new")}


def test_a_canary_takes_traffic_under_the_old_tags(world):
    world.deploy(replicas=2, task=TASK, endpoints=web("old"))
    world.apply(command="next", replicas=2, task=TASK, endpoints=web("new"), update={"canaries": 1})
    assert len(world.surges()) == 1
    assert listed(world) == {"web": (("old",), names(world.wanted()))}


def test_a_deleted_services_tasks_are_not_listed_for_a_new_one_of_that_name(world):
    world.deploy(task=TASK, endpoints=web())
    world.stopped.update(["replicated-orchestrator", "reaper"])
    world.delete()
    world.apply(task=TASK, endpoints=web())
    assert [task.serving for task in world.tasks()] == [True]
    assert listed(world) == {"web": ((), set())}


@pytest.mark.parametrize(
    ("chosen", "host"),
    [(None, "node-1.test"), ("0.0.0.0", "node-1.test"), ("10.1.2.3", "10.1.2.3"), ("::1", "::1")],
)
def test_a_port_is_advertised_where_it_is_published(world, chosen, host):
    task, here = {"ports": {"http": {"address": chosen}}}, ["node.name == node-1"]
    world.deploy(task=task, endpoints=web(), placement={"constraints": here})
    [address] = endpoints_of(world.view, world.service())[0].addresses
    assert address.host == host
