"""The controller runtime on real servers."""

import asyncio
from random import Random

import pytest

from covey.bus.errors import Unavailable
from covey.common.background import cancel
from covey.controllers import Controller, Decision, Moment
from covey.controllers.domain.rollouts import start as rollouts
from covey.controllers.replicated_orchestrator import ReplicatedOrchestrator
from covey.controllers.runtime.leader_election import run_controller
from covey.schemas import Metadata, Task
from covey.schemas.objects.network import ServiceAddress, ServiceAddressSpec
from tests.support.bus.peer import ORCHESTRATOR, task
from tests.support.objects import manifest
from tests.support.waiting import until


@pytest.fixture
async def run(connect):
    jobs = []

    async def run(controller, lease=30):
        peer = await connect(follow=True)
        peer.job = asyncio.create_task(run_controller(controller, peer.bus, peer.cache, lease))
        jobs.append(peer.job)
        return peer

    yield run
    await cancel(*jobs)


async def apply(peer, **spec):
    await peer.cache.catch_up()
    decision = Decision()
    rollouts.apply(peer.cache.view, manifest(**spec), decision, Moment(peer.bus.now(), Random()))
    await peer.write("api", *decision.changes)


class Counting(ReplicatedOrchestrator):
    passes = 0

    def reconcile(self, view, key, moment):
        self.passes += 1
        return super().reconcile(view, key, moment)


async def test_a_second_copy_stands_by_and_takes_over_after_a_clean_stop(run):
    leader, standby = Counting(), Counting()
    first = await run(leader, lease=3600)
    await until(first.bus.leaders)
    second = await run(standby)
    await apply(second, replicas=2)
    await until(lambda: len(second.names()) == 2)
    assert standby.passes == 0
    await cancel(first.job)
    await apply(second, replicas=3)
    await until(lambda: len(second.names()) == 3)


@pytest.mark.parametrize("landed", [True, False, "late"])
async def test_a_creation_in_doubt_ends_with_exactly_one_task(run, connect, landed):
    peer = await run(ReplicatedOrchestrator())
    real_commit, doubted = peer.bus.commit, []

    async def time_out_once(commit):
        if doubted:
            if landed == "late" and len(doubted) == 1:
                doubted.extend(await asyncio.gather(real_commit(*doubted), return_exceptions=True))
            return await real_commit(commit)
        doubted.append(commit)
        if landed is True:
            await real_commit(commit)
        raise Unavailable("timed out")

    peer.bus.commit = time_out_once
    api = await connect(follow=True)
    await apply(api, replicas=1)
    await until(lambda: doubted and peer.names())
    await apply(api, replicas=2)
    await until(lambda: any(t.slot == 2 for t in api.cache.view.all(Task).values()))
    assert sorted(t.slot for t in api.cache.view.all(Task).values()) == [1, 2]


async def test_many_keys_share_few_commits(run):
    peer = await run(ReplicatedOrchestrator())
    await apply(peer, replicas=1000)
    start = peer.cache.position
    await until(lambda: len(peer.names()) == 1000)
    assert peer.cache.position.sequence - start.sequence < 100


class Troubled(Controller):
    name = ORCHESTRATOR
    watches = (Task,)

    def keys(self, view):
        return ["first", "raises", "refused", "last"]

    def affected(self, view, change):
        return ()

    def reconcile(self, view, key, moment):
        decision = Decision()
        if key == "raises":
            raise RuntimeError("a bug")
        if not view.get(Task, f"default/{key}"):
            decision.create(task(key, slot=2 if key == "last" else 1))
        return decision


async def test_a_key_that_raises_or_is_refused_holds_up_no_other(run):
    peer = await run(Troubled())
    await until(lambda: "last" in peer.names() and len(peer.names()) == 2)
    assert not peer.job.done()


def address(text):
    metadata = Metadata(name="web", namespace="default", uid=text)
    return ServiceAddress(metadata=metadata, spec=ServiceAddressSpec(address=text))


class Replacing(Troubled):
    name = "allocator"

    def keys(self, view):
        return ["deletes", "creates"]

    def reconcile(self, view, key, moment):
        decision, found = Decision(), view.get(ServiceAddress, "default/web")
        if key == "deletes" and found == address("10.204.0.1"):
            decision.delete(found)
        elif key == "creates" and not found:
            decision.create(address("10.204.0.2"))
        return decision


async def test_an_object_that_is_deleted_and_made_again_is_not_taken_for_an_update(run, connect):
    watcher, seen = await connect(follow=True), []
    await watcher.write("allocator", (None, first := address("10.204.0.1")))
    await watcher.leases["allocator"].release()
    watcher.cache.listeners.append(lambda changes: seen.extend(changes or ()))
    await run(Replacing())
    await until(lambda: seen and seen[-1].new)
    assert seen == [(first, None), (None, address("10.204.0.2"))]
