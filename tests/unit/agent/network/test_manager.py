"""The choice of back end, and the loop that applies the table."""

import time
from contextlib import asynccontextmanager

import pytest

from covey.agent.drivers.base import Unstartable
from covey.agent.network import applier
from covey.agent.network.base import Attachment, NetworkUnavailable
from covey.schemas.network import ServiceRecord, TableChange
from covey.schemas.objects.network import Backend, NodeNetwork
from covey.schemas.objects.task import Cause
from tests.support.agent.network import WEB, Network, table
from tests.support.waiting import running, until

MISSING = NetworkUnavailable("nft is missing")


@pytest.fixture
def network(tmp_path, monkeypatch):
    monkeypatch.setattr(applier, "_REOPEN", 0.01)
    return Network(tmp_path)


@asynccontextmanager
async def started(network, mode="auto", recovered=()):
    manager = network.new_manager(mode)
    for each in recovered:
        manager.follow(each.uid, each)
    await manager.open()
    async with running(manager.run()):
        yield manager


def container(uid="a", address="10.200.1.2", backend=Backend.MESH):
    return Attachment(uid=uid, backend=backend, namespace="default", address=address)


def why(manager, service="default/web"):
    return manager.why_waiting("a", service, addressed=True)


async def test_a_task_is_told_what_it_waits_for(network):
    async with started(network) as manager:
        woken = []
        manager.task_changed = woken.append
        assert "the network's table" in why(manager)
        network.send(table(subnet=None))
        assert "give the node a subnet" in why(manager)
        network.send(table(services={}))
        await until(lambda: "its service" in why(manager))
        assert why(manager, service=None) is None
        woken.clear()
        network.send(TableChange(services={"default/web": WEB}))
        await until(lambda: woken)
        assert why(manager) is None


async def test_changes_are_merged_and_acknowledged_only_once_applied(network):
    async with started(network) as manager:
        network.mesh.held.add("apply")
        network.send(table())
        await until(lambda: "apply" in network.mesh.calls)
        for name in ("a/b", "a/c"):
            last = network.send(TableChange(services={name: WEB}))
        assert manager.applied == 0
        network.mesh.held.clear()
        await until(lambda: manager.applied == last)
        first, second = network.mesh.changes
        assert (first, second.services) == (None, {"a/b", "a/c"})


async def test_a_failure_on_the_mesh_is_reported_and_retried_in_full(network):
    async with started(network) as manager:
        network.send(table())
        await until(lambda: why(manager) is None)
        network.mesh.errors["apply"] = RuntimeError("odd")
        network.send(TableChange(services={"a/b": WEB}))
        await until(lambda: manager.status().faults)
        assert manager.status() == NodeNetwork(backend=Backend.MESH, faults=("odd",))
        assert (manager.applied, why(manager)) == (1, "waiting for the node's network: odd")
        network.mesh.errors.clear()
        await until(lambda: manager.applied == 2)
        assert network.mesh.changes[-1] is None
        assert manager.status() == NodeNetwork(backend=Backend.MESH)


@pytest.mark.parametrize("call", ["open", "apply"])
async def test_a_node_falls_back_to_the_engine_and_joins_the_mesh_once_it_can(network, call):
    network.mesh.errors[call] = MISSING
    async with started(network) as manager:
        network.send(table(subnet=None))
        await until(lambda: manager.status().problem)
        assert manager.status() == NodeNetwork(backend=Backend.ENGINE, problem="nft is missing")
        assert (manager.applied, why(manager)) == (1, None)
        assert ("leave" in network.mesh.calls) == (call == "apply")
        manager.follow("a", container(address=None, backend=Backend.ENGINE))
        await until(lambda: network.engine.attachments)

        network.mesh.errors.clear()
        await until(lambda: manager.status() == NodeNetwork(backend=Backend.MESH))
        assert not network.mesh.attachments
        assert "leave" not in network.engine.calls
        manager.follow("a", None)
        await until(lambda: "leave" in network.engine.calls)


async def test_a_node_that_is_told_to_use_the_mesh_never_falls_back(network):
    network.mesh.errors["open"] = MISSING
    async with started(network, "mesh") as manager:
        network.send(table())
        assert manager.status() == NodeNetwork(backend=Backend.MESH, problem="nft is missing")
        assert why(manager) == "waiting for the node's network: nft is missing"


async def test_a_restarted_agent_restores_the_network_without_the_control_plane(network):
    async with started(network):
        network.send(table())
    network.mesh.services, network.mesh.errors["open"] = {}, MISSING
    async with started(network, recovered=[container()]) as manager:
        status = manager.status()
        assert (status.backend, status.public_key) == (Backend.MESH, "k")
        network.mesh.errors.clear()
        await until(lambda: network.mesh.services)
        assert list(network.mesh.attachments) == ["a"]
        assert "leave" not in network.mesh.calls


async def test_a_node_that_was_on_the_mesh_falls_back_only_after_a_while(network, monkeypatch):
    async with started(network):
        network.send(table())
    network.mesh.errors["open"] = MISSING
    monkeypatch.setattr("covey.agent.network.choice._PATIENCE", 0.05)
    async with started(network) as manager:
        assert (manager.status().backend, manager.status().public_key) == (Backend.MESH, "k")
        await until(lambda: manager.status().backend is Backend.ENGINE)


async def test_the_engine_is_loaded_only_for_a_container_or_a_published_port(network):
    async with started(network, "engine") as manager:
        assert network.send(table()) == manager.applied
        assert not network.engine.calls
        published = ServiceRecord(allow_from=(), published=("80/tcp",))
        number = network.send(TableChange(services={"a/b": published}))
        assert manager.applied < number
        await until(lambda: manager.applied == number)
        assert "a/b" in network.engine.services
        assert not network.mesh.calls


async def test_a_full_subnet_is_the_nodes_fault(network):
    async with started(network) as manager:
        network.send(table("10.200.1.0/29"))
        await until(lambda: why(manager) is None)
        for uid in "vwxyz":
            manager.follow(uid, container(uid, manager.next_address()))
        with pytest.raises(Unstartable, match=r"is full, with 5 .*COVEY_SUBNET_PREFIX") as raised:
            why(manager)
        assert raised.value.cause is Cause.NODE
        manager.follow("x", None)
        assert "a free address" in why(manager)
        manager.settle(1)
        assert (why(manager), manager.next_address()) == (None, "10.200.1.4")


async def test_a_deleted_node_leaves_once_its_tasks_have_ended(network):
    async with started(network, recovered=[container()]) as manager:
        manager.retire()
        number = network.send(table())
        await until(lambda: manager.applied == number)
        assert "leave" not in network.mesh.calls
        manager.follow("a", None)
        await until(lambda: not any((network.directory / "network").glob("uses-*")))
        assert network.mesh.calls[-1] == "leave"


async def test_a_node_that_is_moved_to_the_engine_removes_its_mesh(network):
    async with started(network):
        pass
    async with started(network, "engine") as manager:
        assert manager.is_stranded(container())
        await until(lambda: "leave" in network.mesh.calls)
        assert manager.status() == NodeNetwork(backend=Backend.ENGINE)


@pytest.mark.parametrize("backend", Backend)
async def test_an_agent_that_has_lost_its_table_applies_no_empty_one(network, backend):
    recording = getattr(network, backend)
    async with started(network, backend.value, [container(backend=backend)]):
        await until(lambda: "open" in recording.calls)
        number = network.send(table())
        await until(lambda: network.manager.applied == number)
        assert recording.calls.count("apply") == 1 and recording.services


async def test_a_copy_of_a_machine_takes_a_new_key_and_keeps_its_tasks(network):
    (key := network.directory / "network" / "wireguard.key").write_text("secret")
    async with started(network, recovered=[container()]) as manager:
        network.send(table())
        await until(lambda: network.mesh.changes)
        manager.renew_key()
        await until(lambda: len(network.mesh.changes) == 2)
        assert network.mesh.calls == ["open", "apply"] * 2
        assert not key.exists() and network.mesh.attachments


async def test_a_rebooted_node_joins_by_its_stored_table_if_nothing_answers(network, monkeypatch):
    async with started(network):
        network.send(table())
    monkeypatch.setattr("covey.agent.network.manager._ADMISSION_WAIT", 0.2)
    network.mesh.services, began = {}, time.monotonic()
    async with started(network):
        await until(lambda: network.mesh.services)
        assert time.monotonic() - began >= 0.2
