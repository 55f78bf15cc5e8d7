"""Who may connect to whom. Each refused client also reaches something, so its network works."""

import pytest

from tests.support.network.first_try import check_a_stack_connects_at_its_first_try
from tests.support.network.runs import check_runs_connect_as_their_job_or_service
from tests.support.network.shared import check_a_shared_network_joins_namespaces
from tests.support.network.traffic import NO_SUCH_NAME, REFUSED, Flow, attempt, reach, resolve
from tests.support.network.world import address_of, uids
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("network-isolation")


@pytest.mark.parametrize("node", ["node-1", "node-2"], ids=["same node", "across nodes"])
def test_another_namespace_is_refused_by_name_and_by_address(world, node):
    [cache] = world.deploy("cache", "node-1", namespace="prod")
    world.deploy("queue", "node-1", namespace="staging")
    friend = world.client("web", node, namespace="prod")
    stranger = world.client("web", node, namespace="staging")
    reach(friend, "cache")
    reach(stranger, "queue")
    [stable] = resolve(friend, "cache")

    assert attempt(stranger, "cache") == NO_SUCH_NAME
    names = ("cache.prod.covey", "tasks.cache.prod.covey", "cache-1.prod.covey")
    for target in (*names, stable, address_of(cache)):
        assert reach(friend, target).server == "cache-1"
        assert attempt(stranger, target) == REFUSED, target
    for address in (stable, address_of(cache)):
        with Flow(friend, address, udp=True) as ours, Flow(stranger, address, udp=True) as theirs:
            assert theirs.server(timeout=1) is None
            assert ours.ask().server == "cache-1"


def test_a_program_is_refused_from_its_first_instruction(world):
    [cache] = world.deploy("cache", "node-1", namespace="prod")
    once = {"command": f"peer ask {address_of(cache)} 80"}
    options = {"replicas": 3, "task": once, "restart": {"when": "never"}, "wait": False}
    world.deploy("once", namespace="staging", **options)

    def exit_codes():
        return [task["status"]["exitCode"] for task in world.tasks("once", "staging")]

    eventually(lambda: len(exit_codes()) == 3 and None not in exit_codes(), 60)
    assert exit_codes() == [1, 1, 1]
    assert world.covey("logs", "once", "-n", "staging").stdout.count(REFUSED) == 3


def test_allow_from_admits_exactly_what_it_lists_and_changes_in_place(world):
    keys = ("prod/web", "prod/mailer", "ops/backup", "ops/scraper")
    for key in keys:
        namespace, name = key.split("/")
        world.deploy(name, "node-1", namespace=namespace, wait=False)
    tasks = world.deploy("db", "!node-1", namespace="prod", replicas=2)
    clients = {key: world.container(*world.wait_healthy(*key.split("/")[::-1])) for key in keys}

    def admits(*wanted, **network):
        world.deploy("db", "!node-1", namespace="prod", task={"network": network})
        expected = {key: "hello" if key in wanted else "refused" for key in keys}
        for target in ("db.prod.covey", address_of(tasks[0])):

            def outcomes(target=target):
                return {key: attempt(each, target).split()[-1] for key, each in clients.items()}

            eventually(lambda: outcomes() == expected)
        reach(world.container(tasks[1]), address_of(tasks[0]))  # Its own tasks always may.

    admits("prod/web", "prod/mailer")
    admits("prod/web", "ops/backup", allowFrom=["web", "ops/backup"])
    admits("ops/backup", "ops/scraper", allowFrom=["ops/*"])
    admits("prod/web", "prod/mailer")
    assert uids(world.tasks("db", "prod")) == uids(tasks)


def test_runs_connect_as_their_job_or_service(world):
    check_runs_connect_as_their_job_or_service(world, "glibc", "peer serve 80", "peer ask $host 80")


def test_a_shared_network_joins_namespaces(world):
    check_a_shared_network_joins_namespaces(world, {"image": "glibc"}, "peer ask $host 80")


def test_a_stack_connects_at_its_first_try(world):
    commands = "exec peer serve 80", "peer ask $host 80", "peer resolve $host"
    check_a_stack_connects_at_its_first_try(world, {"image": "musl"}, *commands)


def test_an_alias_changes_in_place(world):
    tasks = world.deploy("db", "node-2", task={"network": {"aliases": ["old"]}})
    web = world.client("web", "node-1")
    reach(web, "old")
    world.deploy("db", "node-2", task={"network": {"aliases": ["new"]}})
    reach(web, "new")
    eventually(lambda: attempt(web, "old") == NO_SUCH_NAME)  # Additions go before removals.
    assert uids(world.tasks("db")) == uids(tasks)


def test_sysctls_pid_1_and_a_terminal_on_the_mesh(world):
    sysctls = {"net.core.somaxconn": 77, "net.ipv4.conf.default.rp_filter": 2, "kernel.msgmax": 444}
    files = "/proc/sys/net/core/somaxconn /proc/sys/net/ipv4/conf/eth0/rp_filter"
    report = f"echo $(cat {files} /proc/sys/kernel/msgmax)"
    task = {
        "command": ["sh", "-c", f"echo $$ $(tty) $({report}); exec peer serve 80"],
        "sysctls": sysctls | {"net.ipv4.ip_forward": 1, "net.ipv4.ip_nonlocal_bind": 1},
        "initProcess": False,
        "tty": True,
        "tmpfs": "/tmp",
        "stop": {"grace": "0s"},
        "init": [{"name": "step", "command": ["sh", "-c", report]}],
        "sidecars": {"side": {"image": "glibc", "command": f"{report}; exec sleep 600"}},
    }
    world.deploy("db", task={"network": {"allowFrom": ["friend"]}}, wait=False)
    world.deploy("friend", task={"pid": "host"}, wait=False)
    [web] = world.deploy("web", task=task)

    def logs(*flags):
        return world.covey("logs", "web", *flags).stdout

    eventually(lambda: "1 /dev/pts/0 77 2 444\n" in logs())
    eventually(lambda: "77 2 444\n" in logs("--sidecar", "side"))
    assert "77 2 444\n" in logs("--sidecar", "step")

    [db], [friend] = world.wait_healthy("db"), world.wait_healthy("friend")
    reach(world.container(friend), "web")
    reach(world.container(friend), address_of(db))
    assert attempt(world.container(web), address_of(db)) == REFUSED
