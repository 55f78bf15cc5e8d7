"""What the commit script allows and refuses, on a real Redis."""

from dataclasses import replace

import pytest

from covey.bus.cache.view import Change
from covey.bus.errors import ClaimTaken, Conflict, Incompatible, NotLeader, NotOwner, StoreFull
from covey.bus.store.client import FORMAT, Store
from covey.bus.store.commit import Guard, Position
from covey.bus.store.lease import Lease
from covey.schemas import Task
from tests.support.bus.peer import ORCHESTRATOR, placing, reporting, task, wanting
from tests.support.waiting import until


async def test_a_schedulers_write_to_desired_state_is_refused(peer):
    await peer.create(task("a"))
    with pytest.raises(NotOwner, match="spec of Task default/a"):
        await peer.write("scheduler", wanting(peer.get("a"), "shutdown"))


async def test_a_tasks_status_passes_from_scheduler_to_dispatcher_with_its_placement(peer):
    await peer.create(task("a"))
    with pytest.raises(NotOwner):
        await peer.write("dispatcher", reporting(peer.get("a"), "running"))
    await peer.write("scheduler", placing(peer.get("a")))
    with pytest.raises(NotOwner):
        await peer.write("scheduler", reporting(peer.get("a"), "running"))
    await peer.write("dispatcher", reporting(peer.get("a"), "running"))
    with pytest.raises(NotOwner):
        await peer.write("scheduler", (peer.get("a"), None))


async def test_a_second_wanted_task_in_a_slot_is_refused(peer):
    await peer.create(task("a"), task("b", surge=True))
    with pytest.raises(ClaimTaken, match="default/a holds"):
        await peer.create(task("c", desired="standby"))
    with pytest.raises(ClaimTaken):
        await peer.create(task("d", slot=2), task("e", slot=2))
    assert peer.names() == {"a", "b"}


async def test_a_slot_passes_to_the_next_task_within_one_commit(peer):
    await peer.create(task("a"))
    await peer.write(ORCHESTRATOR, (None, task("b")), wanting(peer.get("a"), "shutdown"))
    with pytest.raises(ClaimTaken, match="default/b holds"):
        await peer.create(task("c"))


async def test_a_port_is_held_until_the_exit_is_observed(peer):
    await peer.create(task("a"), task("b", slot=2))
    await peer.write("scheduler", placing(peer.get("a")))
    await peer.write(ORCHESTRATOR, wanting(peer.get("a"), "shutdown"))
    with pytest.raises(ClaimTaken, match="8080/tcp"):
        await peer.write("scheduler", placing(peer.get("b")))
    await peer.write("dispatcher", reporting(peer.get("a"), "stopped"))
    await peer.write("scheduler", placing(peer.get("b")))


async def test_a_staged_tasks_end_frees_its_port_even_if_its_release_was_not_seen(peer):
    first = task("a", desired="standby")
    await peer.create(replace(first, spec=replace(first.spec, replaces="z")), task("b", slot=2))
    await peer.write("scheduler", placing(peer.get("a")))
    ending = await peer.prepare("dispatcher", reporting(peer.get("a"), "stopped"))
    await peer.write(ORCHESTRATOR, wanting(peer.get("a"), "running", replaces=None))
    with pytest.raises(ClaimTaken, match="8080/tcp"):
        await peer.write("scheduler", placing(peer.get("b")))
    await peer.cache.commit(ending)
    await peer.write("scheduler", placing(peer.get("b")))


async def test_an_expired_leader_can_neither_write_nor_renew(peer):
    old, new = Lease(peer.bus, ORCHESTRATOR, 0.05), Lease(peer.bus, ORCHESTRATOR, 60)
    assert await old.acquire()
    commit = peer.cache.prepare(ORCHESTRATOR, [Change(None, task("a"))], token=old.token)
    await until(new.acquire)
    with pytest.raises(NotLeader):
        await peer.cache.commit(commit)
    await new.release()
    assert not await peer.bus.lease("renew", ORCHESTRATOR, old.token, 60, False)


async def test_only_a_leader_that_has_caught_up_is_listed(peer):
    assert await peer.bus.lease("acquire", "status", "token", 60, False)
    assert await peer.bus.leaders() == set()
    assert await peer.bus.lease("renew", "status", "token", 60, True)
    assert await peer.bus.leaders() == {"status"}


async def test_writers_of_different_parts_never_conflict(connect):
    first = await connect()
    await first.create(task("a"))
    await first.write("scheduler", placing(first.get("a")))
    stale = await connect()
    await first.write("dispatcher", reporting(first.get("a"), "running"))
    await stale.write(ORCHESTRATOR, wanting(stale.get("a"), "shutdown"))
    assert (stale.get("a").spec.desired, stale.get("a").status.state) == ("shutdown", "running")


async def test_a_stale_guard_refuses_the_whole_commit(connect):
    first = await connect()
    await first.create(task("a"), task("b", slot=2))
    stale = await connect()
    await first.write(ORCHESTRATOR, wanting(first.get("b"), "shutdown"))
    changes = placing(stale.get("a")), placing(stale.get("b"), 8081)
    with pytest.raises(Conflict, match="spec of Task default/b"):
        await stale.write("scheduler", *changes, guards=[Guard(Task, "default/b", "spec")])
    assert stale.get("a").placement is None
    assert stale.get("b").spec.desired == "shutdown"


async def test_a_write_does_not_land_on_a_recreated_namesake(connect):
    first = await connect()
    await first.create(task("a"))
    stale = await connect()
    await first.write("reaper", (first.get("a"), None))
    await first.create(task("a"))
    with pytest.raises(Conflict):
        await stale.write("scheduler", placing(stale.get("a")))


async def test_repeating_a_commit_returns_its_first_outcome(peer):
    commit = await peer.prepare(ORCHESTRATOR, (None, task("a")))
    first = await peer.cache.commit(commit)
    assert await peer.cache.commit(commit) == first
    assert (await peer.bus.read_log(None)).head == first


async def test_private_values_stay_out_of_the_log(peer, redis):
    await peer.write("api", private={"token/1": b"hunter2"})
    assert await peer.bus.private("token/1") == b"hunter2"
    assert await peer.bus.private_or("token/1", b"other") == b"hunter2"
    assert "hunter2" not in str(await redis.xrange("covey:log"))
    await peer.write("api", private={"token/1": None})
    assert await peer.bus.private("token/1") is None


async def test_trimming_stops_at_a_bookmark(peer):
    positions = [await peer.create(task(f"t{slot}", slot)) for slot in range(1, 6)]
    await peer.bus.bookmark("reader", positions[1])
    await peer.bus.trim_log(positions[-1])
    entries = (await peer.bus.read_log(Position(0, 0))).entries
    assert [entry.position for entry in entries] == positions[1:]


async def test_the_log_has_a_hard_cap(peer, redis, redis_server):
    await peer.bus.bookmark("reader", peer.cache.position)
    capped = Store(redis_server.url, log_cap=10)
    for _ in range(250):
        await capped.commit(peer.cache.prepare("api", []))
    await capped.close()
    assert await redis.xlen("covey:log") <= 110  # Redis trims a hundred entries at a time.


async def test_a_newer_format_is_refused(peer, redis):
    await redis.hset("covey:head", "format", FORMAT + 1)
    with pytest.raises(Incompatible, match="upgrade Covey"):
        await peer.cache.catch_up()


async def test_a_full_redis_refuses_commits_but_still_serves_reads_and_leases(peer, redis):
    await peer.create(task("a"))
    await redis.config_set("maxmemory", 1)
    with pytest.raises(StoreFull):
        await peer.create(task("b", slot=2))
    await peer.cache.catch_up()
    assert await Lease(peer.bus, "status", 5).acquire()


async def test_settings_that_can_lose_state_are_warned_of(peer, redis):
    assert await peer.bus.durability_warnings() == []
    await redis.config_set("appendfsync", "everysec")
    (warning,) = await peer.bus.durability_warnings()
    assert "appendfsync everysec" in warning


async def test_a_commit_may_hold_more_than_lua_can_unpack(peer, connect):
    await peer.create(*(task(f"t{slot}", slot) for slot in range(1, 4502)))
    assert len((await connect()).names()) == 4501
