import asyncio
from contextlib import asynccontextmanager

from covey.common.background import cancel


@asynccontextmanager
async def running(job):
    task = asyncio.create_task(job)
    try:
        yield
        assert not task.done()
    finally:
        await cancel(task)
