"""One suite for the store on Redis and the simulated one, so that the simulation can be trusted."""

import asyncio
import shutil
from random import Random

import pytest
from redis import Redis

from covey.bus.backup.restore import RESTORED_AT
from covey.bus.cache.cache import Cache
from covey.bus.cache.view import Change
from covey.bus.errors import ClaimTaken, Conflict, NotLeader, NotOwner, Refused, Unavailable
from covey.bus.store import client as on_redis
from covey.bus.store.commit import Guard
from covey.schemas import Task
from tests.support.bus.peer import ORCHESTRATOR, placing, reporting, task, wanting
from tests.support.simulation.clock import Clock
from tests.support.simulation.store import Replica, Store
from tests.support.waiting import until

WRITERS = (ORCHESTRATOR, "scheduler", "dispatcher", "reaper")


class Subject:
    """A store, and a view of it that moves only on `catch_up`."""

    def get(self, name):
        return self.cache.view.get(Task, f"default/{name}")

    def tasks(self):
        return dict(self.cache.view.all(Task))

    async def lead(self):
        for writer in WRITERS:
            assert await self.lease("acquire", writer, "token", 600)
        await self.catch_up()

    def prepare(self, writer, *changes, guards=(), token="token"):
        return self.cache.prepare(writer, [Change(*c) for c in changes], guards, token=token)

    async def write(self, writer, *changes):
        await self.commit(self.prepare(writer, *changes))
        await self.catch_up()


class Real(Subject):
    def __init__(self, server, scratch):
        self._server, self._copy = server, scratch / "replica"
        self.store = on_redis.Store(server.url, timeout=60)
        self.store.watch = lambda receive: None
        self.cache = Cache(self.store, [Task])
        self.catch_up, self.commit = self.cache.catch_up, self.store.commit

    async def lease(self, action, name, token, seconds):
        return await self.store.lease(action, name, token, seconds, False)

    async def wait(self, seconds):
        await asyncio.sleep(seconds)

    async def rewound_era(self):
        return int(await self.store.private(RESTORED_AT) or 0) or None

    def restart(self):
        self._server.kill()
        self._server.start()

    def stop_replicating(self):
        shutil.copytree(self._server.directory, self._copy)

    def fail_over(self):
        """The server comes back with the older data, and is promoted as a replica would be."""
        self._server.kill()
        shutil.copytree(self._copy, self._server.directory, dirs_exist_ok=True)
        self._server.start()
        with Redis.from_url(self._server.url) as client:
            client.replicaof("127.0.0.1", self._server.port)
            client.replicaof("NO", "ONE")


class Simulated(Subject):
    def __init__(self):
        self._clock = Clock()
        self.store, self.cache = Store(self._clock), Replica([Task])
        self.restart = self.store.restart

    async def catch_up(self):
        if (entries := self.store.entries_after(self.cache.position)) is None:
            self.cache.relist(self.store)
        for entry in entries or ():
            self.cache.apply(entry)

    async def commit(self, commit):
        return self.store.commit(commit)

    async def lease(self, action, name, token, seconds):
        return self.store.lease(action, name, token, seconds)

    async def wait(self, seconds):
        self._clock.run(seconds)

    async def rewound_era(self):
        return self.store.rewound_era

    def stop_replicating(self):
        self._replicated = len(self.store.log)

    def fail_over(self):
        self.store.fail_over(len(self.store.log) - self._replicated)


@pytest.fixture
async def real(redis_server, tmp_path_factory):
    subject = Real(redis_server, tmp_path_factory.mktemp("contract"))
    await subject.lead()
    yield subject
    await subject.store.close()


@pytest.fixture
async def simulated():
    subject = Simulated()
    await subject.lead()
    return subject


@pytest.fixture(params=["real", "simulated"])
def subject(request):
    return request.getfixturevalue(request.param)


async def test_a_commit_lands_once_and_whole_or_not_at_all(subject):
    commit = subject.prepare(ORCHESTRATOR, (None, task("a")))
    entry = await subject.commit(commit)
    assert await subject.commit(commit) == entry.position
    with pytest.raises(ClaimTaken):
        await subject.write(ORCHESTRATOR, (None, task("b", slot=2)), (None, task("c")))
    await subject.catch_up()
    assert (list(subject.tasks()), subject.cache.position) == (["default/a"], entry.position)


async def test_only_the_holder_of_a_live_lease_writes(subject):
    assert not await subject.lease("acquire", ORCHESTRATOR, "other", 600)
    assert await subject.lease("renew", ORCHESTRATOR, "token", 0.01)
    await subject.wait(0.05)
    assert not await subject.lease("renew", ORCHESTRATOR, "token", 600)
    assert await subject.lease("acquire", ORCHESTRATOR, "other", 600)
    await subject.lease("release", ORCHESTRATOR, "token", 0)
    with pytest.raises(NotLeader):
        await subject.write(ORCHESTRATOR, (None, task("a")))
    await subject.commit(subject.prepare(ORCHESTRATOR, (None, task("a")), token="other"))
    await subject.lease("release", ORCHESTRATOR, "other", 0)
    assert await subject.lease("acquire", ORCHESTRATOR, "third", 600)


async def answers(subject):
    """The first command after a restart may meet the old connection."""

    async def caught_up():
        try:
            await subject.catch_up()
        except Unavailable:
            return False
        return True

    await until(caught_up, 60)


async def test_a_restart_keeps_all_but_the_leases_and_a_failover_can_lose_commits(subject):
    await subject.write(ORCHESTRATOR, (None, task("a")))
    first, late = subject.cache.position, subject.prepare(ORCHESTRATOR, (None, task("b", slot=2)))
    subject.restart()
    await answers(subject)
    assert subject.cache.position.era > first.era
    assert subject.cache.position.sequence == first.sequence + 1
    assert await subject.rewound_era() is None
    with pytest.raises(NotLeader):
        await subject.commit(late)
    await subject.lead()
    with pytest.raises(Conflict, match="new era"):
        await subject.commit(late)

    subject.stop_replicating()
    await subject.write(ORCHESTRATOR, wanting(subject.get("a"), "shutdown"), (None, task("c")))
    lost = subject.cache.position
    subject.fail_over()
    await answers(subject)
    assert subject.tasks() == {"default/a": task("a")}
    assert subject.cache.position.era > lost.era
    assert subject.cache.position.sequence == lost.sequence
    assert await subject.rewound_era() == subject.cache.position.era
    await subject.lead()
    with pytest.raises(ClaimTaken):
        await subject.write(ORCHESTRATOR, (None, task("c")))


def random_commit(subject, random):
    """Mostly by the right writer, and often on a view that is out of date."""
    writer, changes = random.choice(WRITERS), []
    for name in random.sample("abcdef", random.choice([1, 1, 2])):
        stored, acting_as = subject.get(name), random.choice([writer] * 7 + [*WRITERS])
        if stored is None:
            changes.append((None, task(name, random.choice([1, 2]), surge=random.random() < 0.5)))
        elif acting_as == ORCHESTRATOR:
            changes.append(wanting(stored, random.choice(["running", "shutdown"]), surge=False))
        elif acting_as == "scheduler":
            changes.append(placing(stored, random.choice([80, 81])))
        elif acting_as == "dispatcher":
            changes.append(reporting(stored, random.choice(["running", "failed"])))
        else:
            changes.append((stored, None))
    guard = Guard(Task, f"default/{random.choice('abcdef')}", random.choice(["spec", "status"]))
    return subject.prepare(writer, *changes, guards=[guard])


async def history_of(subject):
    random, history = Random(1), []
    for _ in range(600):
        try:
            entry = await subject.commit(random_commit(subject, random))
            history.append((type(None), entry.position.sequence))
        except Refused as refusal:
            history.append((type(refusal), refusal.subject))
        if random.random() < 0.2:
            await subject.catch_up()
            history.append((dict, subject.tasks()))
    return history


async def test_both_answer_alike_to_random_commits(real, simulated):
    expected = await history_of(real)
    assert await history_of(simulated) == expected
    assert {outcome for outcome, _ in expected} >= {type(None), Conflict, ClaimTaken, NotOwner}
