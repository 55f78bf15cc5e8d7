"""What a name leads to, from a task on another node."""

import pytest

from tests.support.network.machine import OUTSIDE
from tests.support.network.traffic import (
    NO_SUCH_NAME,
    REFUSED,
    ask,
    attempt,
    reach,
    resolve,
    servers,
)
from tests.support.network.world import OUTSIDE_NAME, address_of, uids
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("network-names")


def test_a_web_service_reaches_postgresql_and_finds_its_replacement(world):
    world.add_images("postgres")
    database = {
        "image": "postgres",
        "env": {"POSTGRES_PASSWORD": "secret"},
        "ports": {"sql": {"container": 5432}},
        "check": {"tcp": True, "interval": "200ms", "startPeriod": "2m"},
    }
    env = {"PGHOST": "db", "PGPORT": "5432", "PGUSER": "postgres", "PGPASSWORD": "secret"}
    program = {"image": "postgres", "entrypoint": [], "command": ["sleep", "3600"], "env": env}
    world.deploy("db", "node-2", task=database, wait=False)
    [task] = world.deploy("web", "node-1", task=program)
    web = world.container(task)

    def ends():
        query = "SELECT inet_client_addr(), inet_server_addr()"
        return web.attempt("psql", "-XAtF,", "-c", query).stdout.strip().split(",")

    [first] = world.wait_healthy("db")
    eventually(lambda: ends() == [address_of(task), address_of(first)])

    [second] = world.deploy("db", "node-3", task=database)
    assert address_of(second) != address_of(first)
    eventually(lambda: ends() == [address_of(task), address_of(second)])
    assert uids(world.tasks("web")) == uids([task])


@pytest.mark.parametrize("library", ["glibc", "musl"])
def test_every_form_of_name(world, library):
    task = {"command": "peer serve 80 81", "network": {"aliases": ["store"]}}
    members = world.deploy("db", "!node-1", namespace="prod", replicas=2, task=task)
    web = world.client("web", "node-1", namespace="prod", task={"image": library})
    eventually(lambda: servers(web, "db") == {"db-1", "db-2"})
    # A node changes its names after its rules.
    eventually(lambda: resolve(web, "tasks.db") == set(map(address_of, members)))

    [stable] = resolve(web, "db")
    assert stable not in map(address_of, members)
    for name in ("store", "db.prod.covey", "store.prod.covey", "DB"):
        assert resolve(web, name) == {stable}, name
    for name in ("tasks.db", "tasks.db.prod.covey"):
        assert resolve(web, name) == set(map(address_of, members)), name
    assert [servers(web, name, tries=5) for name in ("db-1", "db-2")] == [{"db-1"}, {"db-2"}]
    assert ask(web, "db", 81).text == "hello"  # No port is declared.
    assert attempt(web, "db", 82) == REFUSED
    assert attempt(web, "nothing") == attempt(web, "nothing.prod.covey") == NO_SUCH_NAME
    assert resolve(web, OUTSIDE_NAME) == {OUTSIDE}
    assert reach(web, "localhost")[:2] == ("web-1", "127.0.0.1")  # It tries one address.


@pytest.mark.parametrize("library", ["glibc", "musl"])
def test_a_programs_first_instruction_has_the_network(world, library):
    world.deploy("db", "node-2")
    once = {"image": library, "command": "peer ask db 80"}
    for task in world.deploy("probe", mode="global"):
        reach(world.container(task), "db")
    world.deploy("once", replicas=6, task=once, restart={"when": "never"}, wait=False)

    def exit_codes():
        codes = [task["status"]["exitCode"] for task in world.tasks("once")]
        return len(codes) == 6 and None not in codes and codes

    assert eventually(exit_codes, 90) == [0] * 6


def test_a_sidecar_shares_its_tasks_network_from_its_first_instruction(world):
    world.deploy("db", "node-2")
    reach(world.client("probe", "node-1"), "db")
    command = "peer ask db 80 >/tmp/first; exec peer serve 90"
    [task] = world.deploy(
        "web", "node-1", task={"sidecars": {"agent": {"image": "musl", "command": command}}}
    )
    sidecar = world.container(task, "agent")
    assert reach(sidecar, "127.0.0.1", 90).server == "web-1"
    assert sidecar.run("cat", "/tmp/first") == f"db-1 {address_of(task)} hello"
    assert reach(sidecar, "127.0.0.1").server == "web-1"
    assert reach(world.container(world.running("db")[0]), "web", 90).server == "web-1"


def test_init_steps_have_their_tasks_network(world):
    world.deploy("db", "node-2")
    reach(world.client("probe", "node-1"), "db")
    step = {"command": "peer ask db 80 >>$COVEY_TASK_DIR/asked"}
    [task] = world.deploy("web", "node-1", task={"init": [step, step]})
    web = world.container(task)
    assert web.run("cat", "/covey/task/asked").split("\n") == [f"db-1 {address_of(task)} hello"] * 2
    assert reach(web, "db").server == "db-1"


def test_only_ready_tasks_are_balanced_over_but_all_find_each_other(world):
    check = {"command": "test -e /tmp/ready", "interval": "200ms", "startPeriod": "10m"}
    world.deploy("db", replicas=3, task={"check": check}, wait=False)
    web = world.client("web", "node-1")
    eventually(lambda: len(world.running("db")) == 3, 60)
    members = {each.hostname: each for each in map(world.container, world.running("db"))}
    for member in members.values():
        eventually(lambda member=member: len(resolve(member, "tasks.db")) == 3)
    assert reach(members["db-1"], "db-2").server == "db-2"
    assert attempt(web, "db") == REFUSED

    members["db-2"].run("touch", "/tmp/ready")
    reach(web, "db")
    assert servers(web, "db") == {"db-2"}
    assert reach(members["db-2"], "db").server == "db-2"  # It is balanced onto itself.
    members["db-3"].run("touch", "/tmp/ready")
    eventually(lambda: servers(web, "db") == {"db-2", "db-3"})


def test_large_transfers_and_the_way_out(world):
    serve = "head -c 3000000 /dev/urandom >/tmp/big; exec httpd -f -h /tmp"
    files = world.client("files", "node-2", task={"command": serve, "stop": {"signal": "KILL"}})
    web = world.client("web", "node-1")
    eventually(lambda: attempt(web, "files", text="GET / HTTP/1.0\n\n").startswith("HTTP"))
    web.run("wget", "-qO", "/tmp/big", "http://files/big")
    assert web.run("md5sum", "/tmp/big") == files.run("md5sum", "/tmp/big")

    world.outside.start("peer", "peer", "serve", "80")
    assert reach(web, OUTSIDE_NAME)[:2] == ("outside", world.node["node-1"].address)
    world.outside.stop("peer")


def test_the_command_line_shows_addresses(world):
    [task] = world.deploy("db")
    assert address_of(task) in world.covey("get", "tasks", "-o", "wide").stdout
    [stable] = eventually(lambda: resolve(world.container(task), "db"))
    assert stable in world.covey("describe", "service", "db").stdout


def test_a_tasks_own_hosts_and_servers_are_its_sidecars_too(world):
    lookups = {"dns": OUTSIDE, "extraHosts": {"node": "host-gateway"}, "readOnly": True}
    side = {"image": "musl", "command": ["peer", "serve", "81"]}
    [task] = world.deploy("web", "node-1", task=lookups | {"sidecars": {"side": side}})
    world.deploy("db", "node-2")
    for place in (world.container(task), world.container(task, "side")):
        assert reach(place, "db").server == "db-1"
        assert resolve(place, "node") == {world.node["node-1"].address}
        assert f"nameserver {OUTSIDE}\n" in place.run("cat", "/etc/resolv.conf") + "\n"
