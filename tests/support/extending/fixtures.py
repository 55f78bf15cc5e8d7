"""The API and the relay in this process, which is all that a user's controller needs."""

import asyncio

import pytest

from covey.common.background import cancel
from covey.controllers import serve
from covey.controllers.main import run_controllers
from covey.controllers.settings import ControllerSettings
from tests.support.api.fixtures import TOKEN, api, client, controllers, http, settings

__all__ = ["api", "client", "controllers", "http", "settings"]


@pytest.fixture
async def background(api):
    """Starts a coroutine, which runs until the test ends."""
    tasks = []

    def start(coroutine):
        tasks.append(asyncio.create_task(coroutine))
        return tasks[-1]

    yield start
    for task in reversed(tasks):
        await cancel(task)


@pytest.fixture
async def start(background, settings):
    """Starts a user's controller."""
    relay = ControllerSettings(redis_url=settings.redis_url, nats_url=settings.nats_url)
    background(run_controllers(relay, ["relay"]))
    url = f"http://{settings.listen}"
    return lambda controller, **options: background(serve(controller, url, TOKEN, **options))
