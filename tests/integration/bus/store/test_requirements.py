"""A Redis that cannot hold the store says so at once, and nothing is written to it."""

import re

import pytest

from covey.bus.backup.file import unpack
from covey.bus.backup.restore import restore_backup
from covey.bus.backup.take import take_backup
from covey.bus.errors import Unavailable, Unsuitable
from covey.bus.store.client import Store
from covey.bus.store.requirements import (
    REPLICATING,
    RESTORING,
    STORING,
)
from tests.support.cluster import warm
from tests.support.cluster.dev import clean_environment
from tests.support.paths import ROOT

NEEDED = {call.split()[0] for call in (*STORING, *REPLICATING, *RESTORING)}


@pytest.fixture
def as_user(redis_client, redis_server):
    def url(rules):
        redis_client.execute_command(
            "ACL", "SETUSER", "covey", "reset", "on", ">word", *rules.split()
        )
        return f"redis://covey:word@127.0.0.1:{redis_server.port}"

    return url


@pytest.fixture
async def store_at():
    stores = []

    def make(url, **options):
        stores.append(Store(url, **options))
        return stores[-1]

    yield make
    for store in stores:
        await store.close()


def restart_with(server, *lines):
    server.kill()
    with (server.directory / "redis.conf").open("a") as file:
        file.writelines(f"{line}\n" for line in lines)
    server.start()


async def test_a_denied_command_is_named_before_anything_is_written(
    as_user, store_at, redis_client
):
    for rules, named in {
        "~* +@all -@dangerous": "needs INFO, .*`\\+info ",
        "~* +@all -xadd -hdel": "needs HDEL, XADD, ",
        "~* +@all -@scripting": "needs SCRIPT LOAD, EVALSHA, ",
        "~other:* +@all": "~covey:\\*",
    }.items():
        with pytest.raises(Unsuitable, match=named):
            await store_at(as_user(rules)).advance("test")
    with pytest.raises(Unsuitable, match="needs WAIT, PUBLISH, "):
        await store_at(as_user("~* +@all -wait"), replicas=1).advance("test")
    assert redis_client.keys() == []
    with pytest.raises(Unsuitable, match="needs RENAME, "):
        store = store_at(as_user("~* +@all -rename"))
        await restore_backup(store, unpack(await take_backup(store, "local")))


async def test_a_command_that_is_denied_later_is_named_until_it_is_allowed(as_user, store_at):
    store = store_at(as_user("~* +@all"))
    await store.advance("test")
    as_user("~* +@all -info")
    with pytest.raises(Unavailable):
        await store.advance("test")
    with pytest.raises(Unsuitable, match="needs INFO"):
        await store.advance("test")
    as_user("~* +@all")
    await store.advance("test")


def test_every_command_of_the_scripts_is_checked_for():
    sources = [*(ROOT / "bus/store/lua").glob("*.lua"), ROOT / "bus/backup/restore.py"]
    used = {name for path in sources for name in re.findall(r"call\('(\w+)'", path.read_text())}
    assert "XADD" in used
    assert used <= NEEDED


async def test_the_documented_acl_is_enough(as_user, store_at):
    [rules] = re.findall(
        r"ACL SETUSER covey on >PASSWORD (.*)", (ROOT / "docs/operate/redis.md").read_text()
    )
    assert {f"+{name.lower()}" for name in NEEDED} <= set(rules.split())
    store = store_at(as_user(rules))
    await store.advance("test")
    assert await store.private_or("greeting", b"hello") == b"hello"
    assert await store.durability_warnings() == []
    with pytest.raises(Unavailable, match="0 of Redis's replicas answered"):
        await store_at(as_user(rules), replicas=1, timeout=1).advance("test")


@pytest.mark.parametrize(
    ("command", "settings", "words"),
    [
        (["controller", "all"], ["cluster-enabled yes"], "cluster mode"),
        (["api"], ['rename-command INFO ""'], "needs INFO"),
    ],
)
def test_a_process_ends_with_what_is_needed(redis_server, free_port, command, settings, words):
    restart_with(redis_server, f"cluster-port {free_port()}", *settings)
    environment = clean_environment() | {
        "COVEY_REDIS_URL": redis_server.url,
        "COVEY_NATS_URL": f"nats://127.0.0.1:{free_port()}",
        "COVEY_LISTEN": f"127.0.0.1:{free_port()}",
        "COVEY_ADMIN_TOKEN": "token",
    }
    done = warm.run(command, env=environment, input="", timeout=60)
    assert done.returncode == 1
    assert words in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


async def test_durability_is_read_from_info_where_config_is_denied(as_user, store_at, redis_client):
    store = store_at(as_user("~* +@all -config"))
    [unknown] = await store.durability_warnings()
    assert "does not show its appendfsync" in unknown
    redis_client.config_set("appendonly", "no", "maxmemory-policy", "volatile-lru")
    no_file, evicting = await store.durability_warnings()
    assert "has appendonly no" in no_file
    assert "has maxmemory-policy volatile-lru" in evicting


@pytest.mark.parametrize(("appendonly", "doubted"), [("yes", False), ("no", True)])
async def test_a_restart_from_a_snapshot_is_doubted_as_a_failover_is(
    redis_server, redis_client, store_at, appendonly, doubted
):
    await store_at(redis_server.url).advance("test")
    redis_client.save()
    restart_with(redis_server, f"appendonly {appendonly}")
    store = store_at(redis_server.url)
    await store.advance("test")
    assert bool(await store.private("cluster/restored-at")) == doubted
