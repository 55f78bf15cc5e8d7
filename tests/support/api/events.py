"""The API in this process, with the test in the relay's place."""

import asyncio
from contextlib import asynccontextmanager

import nats
import pytest

from covey.common.background import cancel
from covey.schemas.api.events import RESET, Event, sequence_of, stream_name
from covey.schemas.base import to_json
from covey.schemas.objects.kinds import to_document
from tests.support.waiting import until

STREAM = stream_name("local")


class Feed:
    """Events are numbered by commit, in the store's era."""

    def __init__(self, server, era):
        self.server = server
        self.era = era

    @asynccontextmanager
    async def jetstream(self):
        connection = await nats.connect(self.server.url)
        try:
            yield connection.jetstream(timeout=30)
        finally:
            await connection.close()

    def at(self, commit):
        return sequence_of(self.era, commit, 0)

    async def create(self):
        async with self.jetstream() as stream:
            await stream.add_stream(name=STREAM, subjects=["covey.local.events.>"])

    async def drop_before(self, number):
        async with self.jetstream() as stream:
            await stream.purge_stream(STREAM, seq=number)

    async def publish(self, events):
        async with self.jetstream() as stream:
            for commit, type_, data in events:
                at = self.at(commit)
                event = Event(id=at, source="/test", type=type_, sequence=at, data=data)
                await stream.publish("covey.local.events.any._.any", to_json(event))

    async def tasks(self, commits, service="web", namespace="default", padding=0):
        metadata = {"name": f"{service}-1", "namespace": namespace}
        data = {"metadata": metadata, "spec": {"service": service}, "padding": "x" * padding}
        await self.publish((commit, "covey.task.updated", data) for commit in commits)

    async def change(self, verb, obj, commit=None):
        type_ = f"covey.{type(obj).__name__.lower()}.{verb}"
        await self.publish([(commit or obj.metadata.revision, type_, to_document(obj))])

    async def reset(self, commit):
        await self.publish([(commit, RESET, {"message": "the log was trimmed", "objects": 0})])


@pytest.fixture
async def feed(nats_server, controllers, http):
    made = Feed(nats_server, (await controllers.position()).era)
    await made.create()

    async def readable():
        return (await http.get("/v1/events?follow=false")).is_success

    await until(readable)
    return made


@pytest.fixture
async def gather():
    """Reads a generator in the background, into a list that ends with any error."""
    tasks = []

    def start(generator):
        found = []

        async def read():
            try:
                async for item in generator:
                    found.append(item)
            except Exception as error:
                found.append(error)

        tasks.append(asyncio.create_task(read()))
        return found

    yield start
    await cancel(*tasks)
