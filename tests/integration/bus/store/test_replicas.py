"""With replicas, no answer rests on what only the master has."""

import asyncio
import signal
from contextlib import contextmanager

import pytest

from covey.api.context import ApiContext
from covey.api.settings import ApiSettings
from covey.bus.errors import Unavailable
from covey.bus.store.client import Store
from covey.bus.store.commit import Position
from covey.controllers.domain.rollouts import start
from covey.schemas import Service
from tests.support.objects import manifest
from tests.support.servers.replicated import answered
from tests.support.waiting import until


@pytest.fixture
def redises(new_redises):
    return new_redises().start(replicas=1)


@contextmanager
def frozen_replica(redises):
    replica = list(redises.servers.values())[1].process
    replica.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        replica.send_signal(signal.SIGCONT)


async def refused(ask):
    async def for_want_of_replicas():
        with pytest.raises(Unavailable) as raised:
            await ask()
        return "COVEY_REDIS_REPLICAS asks for 1" in str(raised.value)

    await until(for_want_of_replicas, 60)


def apply_web(view, decision, moment):
    start.apply(view, manifest(), decision, moment)


async def test_what_a_replica_lacks_is_neither_acknowledged_nor_shown(redises):
    settings = {"redis_url": redises.url, "admin_token": "token"}
    careful, careless = (ApiContext(ApiSettings(redis_replicas=n, **settings)) for n in (1, 0))
    store = Store(redises.url, replicas=1, timeout=1)
    try:
        await answered(careful.fresh)
        await careless.fresh()
        commit = careless.cache.prepare("api", [], private={"secret": b"value"})
        with frozen_replica(redises):
            await careless.write(apply_web)
            landed = await careless.cache.commit(commit)
            await asyncio.gather(
                refused(lambda: careful.write(apply_web)),  # It would change nothing.
                refused(lambda: store.commit(commit)),  # It would be a repeat.
                refused(lambda: store.private("secret")),
                refused(lambda: store.private_or("identity", b"first")),
                refused(lambda: store.read_log(Position(0, 0))),  # As the relay reads.
                refused(lambda: store.lease("acquire", "dispatcher", "token", 60, False)),
            )
            assert not careful.cache.view.all(Service)

        assert await answered(lambda: store.commit(commit)) == landed
        assert await answered(lambda: store.private("secret")) == b"value"
        assert (await answered(careful.fresh)).all(Service).keys() == {"default/web"}
    finally:
        for each in (store, careful.bus, careless.bus):
            await each.close()


async def test_a_full_master_still_answers_with_replicas(redises):
    store = Store(redises.url, replicas=1)
    try:
        with redises.client(redises.first) as master:
            master.config_set("maxmemory", 1)
        assert await answered(lambda: store.lease("acquire", "dispatcher", "token", 60, False))
    finally:
        await store.close()


async def test_a_master_that_falls_silent_is_left_and_not_believed_when_it_wakes(new_redises):
    """As when its machine is lost: no connection is refused or closed."""
    redises = new_redises(password=None).start(replicas=2).watch(sentinels=3, password=None)
    old = redises.master()
    store = Store(redises.url, replicas=1, timeout=2)
    pinned = Store(f"redis://localhost:{old}", replicas=1, timeout=2)
    try:
        await answered(lambda: store.private_or("before", b"kept"))
        redises.servers[old].process.send_signal(signal.SIGSTOP)
        await answered(lambda: store.private_or("after", b"kept"))
        redises.servers[old].process.send_signal(signal.SIGCONT)
        with pytest.raises(Unavailable):
            await pinned.private_or("stray", b"lost")
        for name in ("before", "after"):
            assert await answered(lambda name=name: store.private(name)) == b"kept"
    finally:
        await store.close()
        await pinned.close()


async def test_with_sentinel_and_no_replica_left_the_default_refuses_and_says_how_to_go_on(
    new_redises,
):
    settings = {"redis_url": new_redises().start(0).watch(1).url, "admin_token": "token"}
    default, alone = (ApiContext(ApiSettings(**settings, **n)) for n in ({}, {"redis_replicas": 0}))
    try:
        await refused(lambda: default.write(apply_web))
        assert not (await answered(alone.fresh)).all(Service)
        await answered(lambda: alone.write(apply_web))
    finally:
        await default.bus.close()
        await alone.bus.close()
