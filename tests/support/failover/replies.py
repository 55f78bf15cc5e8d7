from contextlib import suppress

from covey.bus.errors import Unavailable
from tests.support.waiting import until


async def answered(ask):
    """A busy machine can keep a replica from answering in time."""

    async def attempt():
        with suppress(Unavailable):
            return [await ask()]

    return (await until(attempt, 180))[0]
