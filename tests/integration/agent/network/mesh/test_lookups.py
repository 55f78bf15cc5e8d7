"""Shared networks' names and a task's own resolver settings, for glibc and musl."""

from contextlib import closing
from dataclasses import replace

import pytest

from covey.agent.network.base import Attachment, Lookups
from covey.schemas.objects.network import Backend
from tests.support.network.backend import PROGRAMS, Mesh
from tests.support.network.machine import OUTSIDE, why_unavailable
from tests.support.network.resolvers import (
    LIBRARIES,
    hold_port_53,
    resolve,
    start_resolver,
)

pytestmark = pytest.mark.xdist_group("lookups")


@pytest.fixture(scope="module")
def lan():
    if reason := why_unavailable(*PROGRAMS, "gcc", "musl-gcc"):
        pytest.skip(reason)
    with closing(Mesh()) as mesh:
        mesh.start(1, hold_port_53, encrypted=False)
        start_resolver(mesh.outside, "--host-record=example.com,wiki.own.example,192.0.2.77")
        yield mesh


def client(lan, key, **lookups):
    task = lan.task(node := lan.nodes[0], key)
    node.attachments[task.name] = replace(task.attachment, lookups=Lookups(**lookups))
    node.apply()
    task.files = node.call("files", node.attachments[task.name])
    return task


def found(task, *names):
    """Both C libraries must agree."""
    first, second = ([resolve(task, name, each) for name in names] for each in LIBRARIES)
    assert first == second
    return first


def test_short_names_follow_a_shared_network_and_capture_nothing(lan):
    proxy, outsider = client(lan, "edge/proxy"), client(lan, "edge/outsider")
    aliases = ("shop_app", "example.com", "com", "cache")
    app = lan.service("shop/app", aliases=aliases, networks=("front",))
    own = lan.service("edge/cache")
    assert found(proxy, "app") == [[]] and proxy.ask(app, 80) == "refused"

    server = lan.task(lan.nodes[0], "shop/app")
    lan.service("edge/proxy", networks=("front",))
    names = "app", "shop_app", "cache", "example.com", "tasks.com"
    assert found(proxy, *names) == [[app], [app], [own], ["192.0.2.99"], []]
    assert proxy.ask(app, 80) == f"{server.name} {proxy.address}"
    assert found(outsider, "app") == [[]] and outsider.ask(app, 80) == "refused"

    lan.service("blog/app", networks=("front",))
    assert found(proxy, "app", "shop_app") == [[], [app]]

    # The next agent finds what changed meanwhile.
    lan.nodes[0].kill_agent()
    lan.service("edge/proxy", networks=())
    lan.service("edge/outsider", networks=("front",))
    lan.nodes[0].restart_agent()
    assert found(proxy, "shop_app") == [[]] and proxy.ask(app, 80) == "refused"
    assert found(outsider, "shop_app") == [[app]]


def test_with_its_own_servers_a_task_still_finds_services(lan):
    db = lan.service("a/db", aliases=("my.db",))
    task = client(lan, "a/web", servers=(OUTSIDE,), search=("own.example",), options=("ndots:1",))
    names = "db", "my.db", "db.a.covey", "tasks.web", "example.com", "wiki", "nas"
    outside = ["192.0.2.77"]
    assert found(task, *names) == [[db], [db], [db], [task.address], outside, outside, []]

    queue = lan.service("b/queue", networks=("back",))
    lan.service("a/web", networks=("back",))
    lan.service("a/db", aliases=())
    assert found(task, "queue", "queue.b.covey", "my.db") == [[queue], [queue], []]
    lan.service("b/queue", networks=())
    assert found(task, "queue") == [[]]


def test_options_that_stop_the_search_leave_services_their_names(lan):
    db = lan.service("c/db")
    task = client(lan, "c/web", search=(".",), options=("ndots:0",))
    assert found(task, "db", "example.com", "nas") == [[db], ["192.0.2.99"], []]


@pytest.mark.parametrize("options", [(), ("timeout:1",)])
def test_extra_hosts_win_and_the_gateway_is_the_node(lan, options):
    node, port = lan.nodes[0], 8000 + len(options)
    lan.service("d/db")
    extra = {"db": "192.0.2.5", "six.example": "2001:db8::5", "node": "host-gateway"}
    task = client(lan, "d/web", extra_hosts=extra, options=options)
    assert found(task, "db", "node") == [["192.0.2.5"], [node.address]]
    assert "2001:db8::5 six.example\n" in task.files["/etc/hosts"].read_text()
    node.serve(port)
    assert task.ask(node.address, port) == f"{node.name} {task.address}"


def test_on_the_hosts_network_the_nodes_hosts_are_kept(lan):
    node, db = lan.nodes[0], lan.service("e/db")
    lookups = Lookups(extra_hosts={"node": "host-gateway"}, servers=(OUTSIDE,))
    task = node.attachments["own"] = Attachment(
        uid="own", backend=Backend.MESH, namespace="e", host_network=True, lookups=lookups
    )
    node.apply()
    node.files = node.call("files", task)
    assert found(node, "db", "node", "example.com") == [[db], ["127.0.0.1"], ["192.0.2.77"]]
    assert node.files["/etc/hosts"].read_text().startswith(node.run("cat", "/etc/hosts"))
    del node.attachments["own"]
    node.apply()
    assert not any(path.exists() for path in node.files.values())
