"""When a store of an older format takes this build's, which locks the older builds out."""

from dataclasses import replace

import pytest

from covey.bus.backup.file import unpack
from covey.bus.backup.restore import restore_backup
from covey.bus.backup.take import take_backup
from covey.bus.cache.cache import Cache
from covey.bus.errors import NotLeader
from covey.bus.store.client import FORMAT
from covey.schemas.api.backup import parse_backup
from covey.schemas.objects.kinds import KINDS
from tests.support.backup.format_1 import BACKUP


@pytest.fixture
async def cache(store, redis_client):
    """Of a store of format 1, whose Redis has restarted since it was last used."""
    redis_client.hset("covey:head", mapping={"format": 1, "era": 1, "sequence": 1, "replid": "0"})
    cache = Cache(store, KINDS.values())
    await cache.catch_up()
    return cache


def format_of(redis_client):
    return int(redis_client.hget("covey:head", "format"))


async def test_a_new_store_has_this_builds_format(store, redis_client):
    await store.read_log(None)
    assert format_of(redis_client) == FORMAT


async def test_reads_leases_and_refused_commits_leave_the_format(store, cache, redis_client):
    await take_backup(store, "local")
    assert await store.lease("acquire", "cron", "token", 60, True)
    with pytest.raises(NotLeader):
        await store.commit(replace(cache.prepare("api", []), writer="scheduler"))
    assert format_of(redis_client) == 1


@pytest.mark.parametrize("full", [False, True])
async def test_the_first_commit_raises_it(store, cache, redis_client, full):
    assert await store.lease("acquire", "cron", "token", 60, True)
    redis_client.config_set("maxmemory", int(full))
    await store.commit(replace(cache.prepare("api", []), writer="cron", token="token"))
    assert format_of(redis_client) == FORMAT


async def test_a_restore_raises_it_even_from_an_older_backup(store, cache, redis_client):
    """It writes claims by this build's rules, which an older build would never free."""
    await restore_backup(store, unpack(parse_backup(BACKUP.read_bytes())))
    assert format_of(redis_client) == FORMAT
