"""A relay that is killed once the stream has as many messages as the argument says."""

import asyncio
import os
import signal
import sys

from covey.bus.feed.writer import FeedWriter
from covey.controllers.main import run_controllers
from covey.controllers.settings import ControllerSettings

append = FeedWriter.append


async def append_until_killed(feed, length, batch):
    room = int(sys.argv[1]) - length
    landed = await append(feed, length, batch[:room])
    if landed and len(batch) >= room:
        os.kill(os.getpid(), signal.SIGKILL)
    return landed


if __name__ == "__main__":
    FeedWriter.append = append_until_killed
    asyncio.run(run_controllers(ControllerSettings.load(), ["relay"]))
