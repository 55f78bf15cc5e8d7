import asyncio
import gc
import weakref

from covey.bus.messaging import client as messenger
from covey.common.background import cancel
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
