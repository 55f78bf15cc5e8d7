"""Clients with a token of each role, and an API that commands can run against."""

import asyncio
import threading
from contextlib import contextmanager, suppress

import pytest
from structlog.testing import capture_logs

from covey.api.main import run_api
from covey.client import Client
from covey.schemas.objects.token import Role


@pytest.fixture
async def bearer(client, settings):
    """Makes a token, and gives a client that has it. Its text is the client's `text`."""
    made = []

    async def make(name, role, *namespaces, **options):
        issued = await client.create_token(name, Role(role), namespaces=namespaces, **options)
        made.append(holder := Client(f"http://{settings.listen}", issued.token, timeout=90))
        holder.text = issued.token
        holder.headers = {"Authorization": f"Bearer {issued.token}"}
        return holder

    yield make
    for holder in made:
        await holder.close()


@contextmanager
def api_in_thread(settings):
    """It gives its log, which would otherwise mix with what a command prints."""
    listening, running = threading.Event(), []

    async def serve():
        running.append(task := asyncio.create_task(run_api(settings)))
        await asyncio.sleep(0)  # It listens before its first await.
        listening.set()
        with suppress(asyncio.CancelledError):
            await task

    thread = threading.Thread(target=lambda: asyncio.run(serve()))
    with capture_logs() as log:
        thread.start()
        assert listening.wait(60)
        try:
            yield log
        finally:
            running[0].get_loop().call_soon_threadsafe(running[0].cancel)
            thread.join(60)
