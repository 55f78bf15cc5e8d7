"""A restore replaces a store's contents wholly or not at all."""

from dataclasses import replace
from random import Random

import pytest

from covey.bus.backup import restore
from covey.bus.backup.file import unpack
from covey.bus.backup.restore import RESTORED_AT, StoreNotEmpty, restore_backup
from covey.bus.cache.cache import Cache
from covey.bus.cache.view import Change
from covey.bus.crypto.sealing import CLUSTER_IDENTITY
from covey.bus.errors import Conflict, Incompatible, StoreFull, Unavailable
from covey.controllers.domain.rollouts import start
from covey.controllers.relay.cursor import Cursor, ResetReason, reset_reason
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Job, JobSpec, Metadata, Task
from covey.schemas.api.backup import parse_backup
from covey.schemas.objects.gc import Sweep
from covey.schemas.objects.job import JobControl
from covey.schemas.objects.kinds import KINDS
from tests.support.backup.format_1 import BACKUP, dump
from tests.support.backup.store import edited, everything, objects_in, saved_from
from tests.support.objects import START, manifest

LEFTOVER = Sweep(metadata=Metadata(name="leftover", uid="leftover"))


@pytest.fixture
def saved():
    return unpack(parse_backup(BACKUP.read_bytes()))


@pytest.fixture
async def cache(store):
    """Of a store that controllers have begun to use, with an identity of its own."""
    cache = Cache(store, KINDS.values())
    await cache.catch_up()
    private = {CLUSTER_IDENTITY: b"another", "leftover": b"value"}
    await cache.commit(cache.prepare("api", [Change(None, LEFTOVER)], private=private))
    assert await store.lease("acquire", "scheduler", "old", 600, True)
    return cache


async def test_it_replaces_what_controllers_had_begun_and_they_notice(
    store, cache, saved, redis_client
):
    before = cache.position
    stale = cache.prepare("api", [Change(None, Sweep(metadata=Metadata(name="late", uid="late")))])
    head = await restore_backup(store, saved)

    assert head.era > max(before.era, saved.header.era)
    assert not await store.lease("renew", "scheduler", "old", 600, True)
    assert reset_reason(Cursor(before), await store.read_log(before)) is ResetReason.STORE_REWOUND
    with pytest.raises(Conflict, match="new era"):
        await cache.commit(stale)
    assert objects_in(cache.view) == objects_in(saved.view())
    again = await saved_from(store)
    assert again.private.pop(RESTORED_AT)
    assert again.private == saved.private
    assert again.records == saved.records
    assert all(
        redis_client.ttl(key) == -1 for key in redis_client.scan_iter() if b":outcome:" not in key
    )


async def test_fields_of_a_later_build_pass_through(store):
    saved = unpack(edited(b'"desired":', b'"later":1,"desired":'))
    await restore_backup(store, saved)
    assert all(b'"later":1' in line for line in await store.scan(Task))


async def test_a_store_with_services_is_refused_and_untouched(store, saved, redis_client):
    await restore_backup(store, saved)
    before = dump(redis_client)
    with pytest.raises(StoreNotEmpty, match="already been restored"):
        await restore_backup(store, saved)
    with pytest.raises(StoreNotEmpty, match=r"has \d+ services, so nothing was changed"):
        await restore_backup(store, replace(saved, checksum="another"))
    assert dump(redis_client) == before


async def test_a_store_with_only_a_job_is_refused(store, cache, saved):
    spec, control = JobSpec(), JobControl(since=START)
    job = Job(metadata=Metadata(name="a", namespace="default", uid="a"), spec=spec, control=control)
    await cache.commit(cache.prepare("api", [Change(None, job)]))
    with pytest.raises(StoreNotEmpty, match="has 1 job, so nothing was changed"):
        await restore_backup(store, saved)


@pytest.mark.parametrize("fault", ["connection", "loss", "memory"])
async def test_one_that_fails_half_way_changes_nothing_and_can_be_repeated(
    store, cache, saved, redis_client, monkeypatch, fault
):
    before, stage = dump(redis_client), restore._stage

    async def stage_badly(store, key, fields):
        if key.endswith("Task:spec") and fault == "memory":
            redis_client.config_set("maxmemory", 1)
        await stage(store, key, fields)
        if key.endswith("Task:spec"):
            if fault == "connection":
                raise Unavailable("the connection was lost")
            redis_client.delete(key)

    with monkeypatch.context() as patch:
        patch.setattr(restore, "_stage", stage_badly)
        with pytest.raises(StoreFull if fault == "memory" else Unavailable):
            await restore_backup(store, saved)
    redis_client.config_set("maxmemory", 0)
    assert dump(redis_client) == before
    await restore_backup(store, saved)
    assert await everything(store) == objects_in(saved.view())


async def test_a_store_of_a_newer_format_is_refused(store, saved, redis_client):
    redis_client.hset("covey:head", "format", 99)
    with pytest.raises(Incompatible):
        await restore_backup(store, saved)
    assert redis_client.keys() == [b"covey:head"]


async def test_published_ports_and_aliases_are_claimed_again(store, redis_client):
    cache, decision = Cache(store, KINDS.values()), Decision()
    await cache.catch_up()
    task = {"ports": {"http": {"publish": 80}}, "network": {"aliases": ["shop"]}}
    start.apply(cache.view, manifest(task=task), decision, Moment(START, Random(0)))
    await cache.commit(cache.prepare("api", decision.changes))
    claims, saved = dump(redis_client)["covey:claims"], await saved_from(store)
    held = ("published 80/tcp", "alias default/shop", "name default/web")
    assert claims == dict.fromkeys(held, "default/web")
    redis_client.flushall()
    await restore_backup(store, saved)
    assert dump(redis_client)["covey:claims"] == claims
