"""A full Redis and a read-only one, as an operator meets them."""

import os
import signal

import psutil
import pytest

from covey.bus.errors import Unavailable
from covey.bus.store.client import Store
from tests.support.cluster.workloads import SLEEP
from tests.support.waiting import eventually


@pytest.fixture
def plane(start_plane, redis_server, nats_server):
    servers = {"redis_url": redis_server.url, "nats_url": nats_server.url}
    plane = start_plane(
        nats_server.config.url_for("agent"), node_timeout="5m", lease="20s", **servers
    )
    plane.apply("web", task=SLEEP, update={"minHealthy": "0s"})
    plane.apply("single", task=SLEEP, disconnect={"policy": "fence", "after": "10m"})
    plane.wait_all_healthy()
    return plane


def assert_unharmed(plane, lives):
    plane.wait_all_healthy()
    assert plane.lives("web", "single") == lives
    assert all(psutil.Process(pid).cmdline() == SLEEP["command"] for _, pid in lives.values())


def test_a_full_redis_refuses_more_tells_the_truth_and_can_be_emptied(plane, redis_client):
    plane.apply("spare", replicas=2, task=SLEEP)
    plane.apply("crashing", task=SLEEP, update={"minHealthy": "0s"}, restart={"delay": "0s"})
    [crashing] = plane.wait_healthy("crashing")
    plane.wait_all_healthy()
    lives = plane.lives("web", "single")
    redis_client.config_set("maxmemory", 1)

    refused = plane.covey("scale", "web", "2", check=False)
    assert refused.returncode == 1
    assert "Redis is out of memory" in refused.stderr
    assert plane.service("web")["spec"]["replicas"] == 1

    os.kill(crashing["status"]["pid"], signal.SIGKILL)
    eventually(lambda: plane.service("crashing")["status"]["ready"] == 0)
    assert plane.covey("status", check=False).returncode == 3
    assert not plane.running("crashing")

    plane.covey("delete", "service", "spare")
    plane.covey("gc")
    eventually(lambda: not plane.lives("spare"))

    redis_client.config_set("maxmemory", 0)
    assert_unharmed(plane, lives)
    assert plane.running("crashing")


def test_a_read_only_redis_is_an_outage_that_says_why(plane, redis_client, free_port):
    lives = plane.lives("web", "single")
    redis_client.replicaof("127.0.0.1", free_port())
    for command in (["status"], ["scale", "web", "2"]):
        refused = plane.covey(*command, check=False)
        assert refused.returncode == 1
        assert "Redis is read-only: it is a replica" in refused.stderr

    redis_client.replicaof("no", "one")
    assert_unharmed(plane, lives)
    plane.apply("later", task=SLEEP)
    plane.wait_healthy("later")


async def test_too_few_replicas_for_redis_itself_are_named(redis_server, redis_client):
    redis_client.config_set("min-replicas-to-write", 1)
    store = Store(redis_server.url)
    with pytest.raises(Unavailable, match=r"read-only: .*min-replicas-to-write"):
        await store.read_log(None)
    await store.close()
