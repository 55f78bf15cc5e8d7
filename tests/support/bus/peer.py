"""A process's connection to the bus on real servers, and tasks to write through it."""

import asyncio
from dataclasses import replace

import pytest
from redis.asyncio import Redis

from covey.bus.cache.cache import Cache
from covey.bus.cache.view import Change
from covey.bus.connection import Bus
from covey.bus.settings import ControlPlaneSettings
from covey.bus.store.lease import Lease
from covey.common.background import cancel
from covey.schemas import Metadata, Task
from covey.schemas.objects.kinds import KINDS
from covey.schemas.objects.task import Placement, TaskSpec, TaskStatus
from tests.support.objects import START

ORCHESTRATOR = "replicated-orchestrator"


def task(name, slot=1, desired="running", surge=False):
    return Task(
        metadata=Metadata(name=name, namespace="default", uid=name),
        spec=TaskSpec(service="web", slot=slot, epoch=1, version=1, desired=desired, surge=surge),
    )


class Peer:
    """One process's connection and cache, able to write in any controller's name."""

    def __init__(self, settings, leases, poll):
        self.bus = Bus(settings, "test")
        self.cache = Cache(self.bus, KINDS.values(), poll=poll)
        self.leases = leases

    def get(self, name):
        return self.cache.view.get(Task, f"default/{name}")

    def names(self):
        return {task.metadata.name for task in self.cache.view.all(Task).values()}

    async def token(self, writer):
        if writer not in self.leases:
            self.leases[writer] = Lease(self.bus, writer, 120)
            assert await self.leases[writer].acquire()
        return self.leases[writer].token

    async def prepare(self, writer, *changes, **options):
        token = "" if writer == "api" else await self.token(writer)
        return self.cache.prepare(writer, [Change(*c) for c in changes], token=token, **options)

    async def write(self, writer, *changes, **options):
        return await self.cache.commit(await self.prepare(writer, *changes, **options))

    async def create(self, *tasks):
        return await self.write(ORCHESTRATOR, *((None, task) for task in tasks))


@pytest.fixture
def settings(redis_server, nats_server):
    return ControlPlaneSettings(redis_url=redis_server.url, nats_url=nats_server.url)


@pytest.fixture
async def connect(settings):
    """Makes peers. One that does not `follow` sees others' commits only on `catch_up`."""
    peers, jobs, leases = [], [], {}

    async def connect(follow=False, poll=0.1):
        peer = Peer(settings, leases, poll)
        peers.append(peer)
        if follow:
            jobs.extend(map(asyncio.create_task, (peer.bus.run(), peer.cache.run())))
            await peer.bus.messenger.connected.wait()
        await peer.cache.catch_up()
        return peer

    yield connect
    await cancel(*jobs)
    for peer in peers:
        await peer.bus.close()


@pytest.fixture
async def peer(connect):
    return await connect()


@pytest.fixture
async def redis(redis_server):
    async with Redis.from_url(redis_server.url) as client:
        yield client


def wanting(stored, desired, **fields):
    return stored, replace(stored, spec=replace(stored.spec, desired=desired, **fields))


def placing(stored, port=8080):
    placement = Placement(node="node-1", ports={"http": port}, at=START)
    return stored, replace(stored, placement=placement, status=TaskStatus(state="assigned"))


def reporting(stored, state):
    return stored, replace(stored, status=TaskStatus(state=state))
