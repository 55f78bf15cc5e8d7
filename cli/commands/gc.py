"""`covey gc`."""

from covey.cli.config import connect
from covey.cli.options import Region
from covey.cli.output.text import counted, say


async def gc(*, region: Region = None) -> None:
    """Delete finished tasks now, with their logs. Running tasks and health are not affected."""
    async with connect(region) as client:
        collected = await client.collect_garbage()
    say(f"Collected {counted(collected.tasks, 'task')}.")
