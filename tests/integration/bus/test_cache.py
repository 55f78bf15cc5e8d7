"""A cache ends up equal to the store, whatever happens to NATS, the log or Redis."""

import asyncio
import shutil
from dataclasses import replace
from random import Random

import pytest

from covey.bus.cache.cache import Cache
from covey.bus.errors import Conflict, NotLeader, Unavailable
from covey.bus.store.client import Store
from covey.schemas import Task
from covey.schemas.objects.task import TaskStatus
from tests.support.bus.peer import ORCHESTRATOR, task
from tests.support.waiting import until


async def caught_up(peer):
    try:
        await peer.cache.catch_up()
    except Unavailable:
        return False
    return True


async def test_commits_arrive_over_nats_without_polling(connect):
    writer, watcher = await connect(follow=True), await connect(follow=True, poll=3600)
    await writer.create(task("a"))
    await until(lambda: watcher.names() == {"a"})


async def test_a_commit_that_is_never_published_is_found_in_the_log(connect):
    writer, watcher = await connect(), await connect(follow=True)
    await writer.create(task("a"))
    await until(lambda: watcher.names() == {"a"})


async def test_a_commit_too_large_for_nats_still_arrives(connect):
    writer, watcher = await connect(follow=True), await connect(follow=True, poll=3600)
    await writer.create(task("a"))
    huge = replace(writer.get("a"), status=TaskStatus(reason="x" * 2**21))
    await writer.write("scheduler", (writer.get("a"), huge))
    await until(lambda: watcher.get("a") == huge)


async def test_lost_repeated_and_reordered_announcements_give_each_change_once_in_order(connect):
    writer, watcher = await connect(), await connect()
    seen = []
    watcher.cache.listeners.append(lambda changes: seen.extend(c.new.spec.slot for c in changes))
    start = writer.cache.position
    for slot in range(1, 41):
        await writer.create(task(f"t{slot}", slot))
    entries = (await writer.bus.read_log(start)).entries
    for entry in Random(1).choices(entries, k=200):
        watcher.bus._notify(entry)
    await watcher.cache.catch_up()
    assert seen == list(range(1, 41))


async def test_only_the_parts_that_changed_are_parsed(connect):
    writer, watcher = await connect(), await connect()
    await writer.create(task("a"))
    await watcher.cache.catch_up()
    before = watcher.get("a")
    changed = replace(writer.get("a"), status=TaskStatus(reason="tabs\tand\nlines | ünïcode"))
    position = await writer.write("scheduler", (writer.get("a"), changed))
    await watcher.cache.catch_up()
    assert watcher.get("a") == changed
    assert watcher.get("a").spec is before.spec
    assert watcher.cache.with_revision(watcher.get("a")).metadata.revision == position.sequence


async def test_a_cache_behind_the_trimmed_log_relists(connect):
    writer, watcher = await connect(), await connect()
    await writer.create(task("a"))
    await writer.bus.trim_log(await writer.create(task("b", 2)))
    told = []
    watcher.cache.listeners.append(told.append)
    await watcher.cache.catch_up()
    assert (watcher.names(), told) == ({"a", "b"}, [None])


async def test_a_relist_during_writes_is_a_snapshot_of_one_commit(connect):
    writer = await connect()
    await writer.create(*(task(f"t{slot}", slot) for slot in range(1, 2501)))

    async def churn():
        for slot in range(1, 101):
            old = writer.get(f"t{slot}")
            retired = replace(old, spec=replace(old.spec, desired="shutdown"))
            await writer.write(ORCHESTRATOR, (old, retired), (None, task(f"n{slot}", slot)))

    churning = asyncio.create_task(churn())
    for _ in range(3):
        fresh = Cache(writer.bus, [Task])
        await fresh.catch_up()
        wanted = [t.slot for t in fresh.view.all(Task).values() if t.wanted]
        assert sorted(wanted) == list(range(1, 2501))
    await churning


async def test_a_restart_begins_an_era_that_voids_leases_but_needs_no_relist(peer, redis_server):
    before = await peer.create(task("a"))
    view = peer.cache.view
    redis_server.kill()
    redis_server.start()
    await until(lambda: caught_up(peer))
    assert peer.cache.position.era > before.era
    assert peer.cache.view is view
    with pytest.raises(NotLeader):
        await peer.create(task("b", 2))


async def test_a_rewound_store_is_noticed_even_once_it_has_moved_further(
    connect, redis_server, tmp_path
):
    ahead = await connect()
    await ahead.create(task("kept"))
    shutil.copytree(redis_server.directory, tmp_path / "older")
    await ahead.create(task("lost", 2))
    stale_commit = await ahead.prepare("api")
    redis_server.kill()
    shutil.copytree(tmp_path / "older", redis_server.directory, dirs_exist_ok=True)
    redis_server.start()
    ahead.leases.clear()
    writer = await connect()
    for slot in (3, 4, 5):
        await writer.create(task(f"new{slot}", slot))
    with pytest.raises(Conflict, match="new era"):
        await ahead.cache.commit(stale_commit)
    assert ahead.names() == {"kept", "new3", "new4", "new5"}


async def test_a_wiped_store_empties_the_cache(peer, redis):
    await peer.create(task("a"))
    await redis.flushall()
    await peer.cache.catch_up()
    assert peer.names() == set()


async def test_an_unreachable_store_is_a_clear_error(redis_server):
    redis_server.kill()
    store = Store(redis_server.url)
    with pytest.raises(Unavailable, match="cannot use Redis"):
        await store.read_log(None)
    await store.close()
