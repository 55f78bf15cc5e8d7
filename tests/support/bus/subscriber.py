"""A subscriber as anyone might write it: plain nats-py, and nothing from Covey."""

import json
from contextlib import asynccontextmanager, suppress

import nats


class Mirror:
    """The cluster's state, rebuilt from the feed. It fails on any event that is out of turn."""

    def __init__(self):
        self.objects = {}
        self.events = []

    def take(self, message):
        assert message.headers["Content-Type"] == "application/cloudevents+json"
        event = json.loads(message.data)
        assert not self.events or event["sequence"] > self.events[-1]["sequence"]
        self.events.append(event)
        _, kind, verb = event["type"].split(".")
        if verb == "reset":
            self.objects.clear()
            return
        key = kind, event["subject"]
        assert (key in self.objects) == (verb != "created"), event
        self.objects[key] = event["data"]
        if verb == "deleted":
            del self.objects[key]

    def of(self, kind):
        return {name: obj for (each, name), obj in self.objects.items() if each == kind}

    @property
    def resets(self):
        return [event["data"] for event in self.events if event["type"] == "covey.feed.reset"]


@asynccontextmanager
async def pulling(url, mirror, durable="mirror", region="local"):
    """Gives a coroutine function that moves what has arrived into the mirror."""
    async with await nats.connect(url, allow_reconnect=False) as client:
        stream = client.jetstream(timeout=30)
        consumer = await stream.pull_subscribe(f"covey.{region}.events.>", durable)

        async def pull():
            # Never more than there is, so that no request is left open behind a timeout.
            if waiting := (await consumer.consumer_info()).num_pending:
                with suppress(TimeoutError):
                    for message in await consumer.fetch(min(waiting, 500), timeout=25):
                        mirror.take(message)
                        await message.ack()

        yield pull
