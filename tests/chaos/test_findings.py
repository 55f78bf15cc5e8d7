"""What chaos runs have found."""

import asyncio
import gc
import weakref

from covey.bus.messaging import client as messenger
from covey.common.background import cancel
from covey.schemas import Task
from tests.support.dispatcher.fencing import run
from tests.support.dispatcher.rig import Agent, Rig
from tests.support.waiting import until


async def test_failed_connections_to_nats_do_not_pile_up(free_port, monkeypatch):
    clients = []

    class Counted(messenger._Client):
        def __init__(self):
            super().__init__()
            clients.append(weakref.ref(self))

    monkeypatch.setattr(messenger, "_Client", Counted)
    monkeypatch.setattr(messenger, "_RECONNECT_SECONDS", 0.001)
    gc.disable()  # As good as off in an idle process, with the thresholds that Covey sets.
    running = asyncio.create_task(messenger.Messenger(f"nats://127.0.0.1:{free_port()}", "x").run())
    try:
        await until(lambda: len(clients) >= 40, 120)
        assert sum(client() is not None for client in clients[:40]) < 20
    finally:
        gc.enable()
        await cancel(running)


async def test_a_connection_that_breaks_with_unsent_messages_still_closes(nats_server):
    closed = asyncio.Event()

    async def on_closed():
        closed.set()

    async def broken():
        raise BrokenPipeError

    client = messenger._Client()
    await client.connect(nats_server.url, allow_reconnect=False, closed_cb=on_closed)
    client._transport.drain = broken
    await client.publish("somewhere", b"unsent")
    await client.close()
    await until(closed.is_set)


def test_a_dispatcher_from_before_the_store_restarted_stops_no_task():
    rig = Rig()
    rig.new_leader(era=2)
    agent = Agent(rig)
    rig.add_task()
    run(rig, 5)
    [(key, task)] = rig.view.all(Task).items()
    assert task.metadata.uid in agent.tasks

    rig.view.put(Task, key, None)
    rig.new_leader(era=1)
    run(rig, 10)
    assert not agent.dropped

    rig.new_leader(era=3)
    run(rig, 10)
    assert agent.dropped == {task.metadata.uid}
