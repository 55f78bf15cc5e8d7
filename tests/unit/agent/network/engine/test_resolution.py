"""What names lead to on the Engine's networks."""

from dataclasses import replace
from ipaddress import IPv4Network

import pytest

from covey.agent.network.base import Attachment
from covey.agent.network.engine.addresses import free_address, free_subnet
from covey.agent.network.engine.resolution import REFUSED, Resolver
from covey.agent.network.engine.snapshot import Container, Network, Snapshot
from covey.agent.network.engine.topology import Party, Topology
from covey.agent.network.table import Changed, Table
from covey.schemas.network import Member, ServiceRecord, TableChange
from covey.schemas.objects.network import Backend

SUBNET = IPv4Network("172.18.0.0/22")


class Scene:
    """Every container is on one network, so that only the names keep them apart."""

    def __init__(self):
        self.table, self.network = Table(), Network("id", "name", SUBNET)
        self.snapshot = Snapshot({frozenset({"a/*"}): self.network})

    def service(self, key, allow_from=("a/*",), **fields):
        record = ServiceRecord(allow_from=allow_from, **fields)
        self.table.apply(TableChange(services={key: record}), Changed())

    def task(self, key, slot, *, ready=True, **fields):
        uid = f"{key.partition('/')[2]}-{slot}"
        fields = {"backend": Backend.ENGINE, "address": "127.0.0.1", **fields}
        member = Member(service=key, node="n", hostnames=(uid,), ready=ready, **fields)
        self.table.apply(TableChange(members={uid: member}), Changed())
        self.snapshot.containers[uid] = Container(uid, Party.of(key), str(slot), running=True)
        taken = self.network.addresses.values()
        self.network.addresses[uid] = free_address(SUBNET, taken, key, str(slot))
        return self.network.addresses[uid]

    def hosts(self, uid="web-1", **fields):
        fields = {"namespace": "a", "service": "a/web", "hostname": uid, **fields}
        resolver = Resolver(self.table, Topology(self.table.services), self.snapshot)
        return resolver.hosts(Attachment(uid=uid, backend=Backend.ENGINE, **fields))


@pytest.fixture
def scene():
    scene = Scene()
    scene.service("a/web")
    scene.task("a/web", 1)
    return scene


def test_a_service_leads_to_its_ready_tasks_and_the_other_names_to_any(scene):
    scene.service("a/db", aliases=("sql",))
    ready, starting = scene.task("a/db", 1), scene.task("a/db", 2, ready=False)
    hosts = scene.hosts()
    assert hosts["db"] == hosts["sql"] == hosts["db.a.covey"] == hosts["db-1"] == [ready]
    assert set(hosts["tasks.db"]) == {ready, starting} and hosts["db-2.a.covey"] == [starting]


def test_a_name_with_no_task_leads_to_where_the_first_will_be(scene):
    scene.service("a/db")
    early = scene.hosts()
    assert "tasks.db" not in early
    assert early["db"] == [scene.task("a/db", 1, ready=False)] == scene.hosts()["db"]


def test_clients_start_from_different_tasks(scene):
    scene.service("a/db")
    servers = {scene.task("a/db", slot) for slot in (1, 2, 3)}
    for slot in range(2, 20):
        scene.task("a/web", slot)
    assert {scene.hosts(f"web-{slot}")["db"][0] for slot in range(1, 20)} == servers


def test_names_follow_allow_from_one_way_and_short_ones_stay_in_their_namespace(scene):
    scene.service("a/vault", allow_from=())
    scene.service("b/shared", allow_from=("a/web",))
    scene.service("b/private", allow_from=("b/*",))
    _, shared, _ = (scene.task(key, 1) for key in ("a/vault", "b/shared", "b/private"))
    hosts = scene.hosts()
    assert hosts["vault"] == hosts["vault-1"] == hosts["private.b.covey"] == [REFUSED]
    assert hosts["shared.b.covey"] == [shared] and "shared" not in hosts
    back = scene.hosts("shared-1", namespace="b", service="b/shared")
    assert back["web.a.covey"] == [REFUSED]


def test_a_service_wins_over_a_host_name(scene):
    scene.service("a/web-1")
    other = scene.task("a/web-1", 1)
    assert scene.hosts()["web-1"] == [other]


@pytest.mark.parametrize("name", ["x\n10.0.0.1 db", "two words", "db.b.covey", "localhost"])
def test_a_host_name_cannot_pose_as_another_name(scene, name):
    before = scene.hosts()
    member = replace(scene.table.members["web-1"], hostnames=("web-1", name))
    scene.table.apply(TableChange(members={"web-1": member}), Changed())
    assert scene.hosts() == before


def test_a_process_is_at_the_gateway_and_a_task_on_the_mesh_is_nowhere(scene):
    scene.service("a/tool")
    scene.task("a/tool", 1, ports=("80/tcp",))
    scene.task("a/tool", 2, backend=Backend.MESH)
    assert scene.hosts()["tool"] == ["172.18.0.1"]
    assert scene.hosts("host", host_network=True)["tool"] == ["127.0.0.1"]


def test_subnets_and_addresses_run_out():
    block, small = IPv4Network("172.18.0.0/21"), IPv4Network("10.0.0.0/30")
    assert free_subnet([block], [IPv4Network("172.18.1.0/24")])[1] == IPv4Network("172.18.4.0/22")
    assert free_subnet([block], [block]) is None
    assert free_subnet([small], []) == (small, small)
    assert free_address(small, [], "a/db", "1") == "10.0.0.2"
    assert free_address(small, ["10.0.0.2"], "a/db", "1") is None


def test_no_name_of_a_service_leads_to_its_hook(scene):
    scene.service("a/db")
    taken = scene.network.addresses["hook"] = scene.hosts()["db"][0]
    scene.snapshot.containers["hook"] = Container("hook", Party.of("a/db"), "1", True, "db-before")
    assert scene.hosts()["db"] != [taken]
    real = scene.task("a/db", 1)
    hosts = scene.hosts("hook", service="a/db", hostname="db-before-1", client_only=True)
    assert hosts["db"] == hosts["tasks.db"] == hosts["db-1"] == [real]


def test_a_shared_networks_names_come_last_and_an_ambiguous_one_leads_nowhere(scene):
    joined = {"allow_from": (), "networks": ("front",)}
    scene.service("a/web", **joined)
    scene.service("a/vault", allow_from=())
    aliases = ("shop_app", "vault", "web-1", "example.com", "ip6-localhost")
    scene.service("b/app", aliases=aliases, **joined)
    before, app = scene.hosts(), scene.task("b/app", 1)
    hosts = scene.hosts()
    assert hosts["app"] == hosts["shop_app"] == before["app"] == [app]
    assert hosts["vault"] == [REFUSED] and hosts["web-1"] != [app]
    assert not {"example.com", "tasks.app", "app-1", "ip6-localhost"} & hosts.keys()
    assert "app" not in scene.hosts("vault-1", service="a/vault")
    scene.service("c/other", aliases=("app",), **joined)
    assert scene.hosts()["app"] == [REFUSED] and scene.hosts()["app.b.covey"] == [app]


def test_a_global_services_first_task_is_where_its_name_led(scene):
    scene.service("a/logs")
    early = scene.hosts()["logs"]
    first, second = (scene.task("a/logs", node) for node in ("node-2", "node-1"))
    assert early == [first] != [second]
