"""Reads a task's log from a driver or a supervisor."""

from covey.schemas.protocol import LogQuery


async def read_page(source, uid, **query):
    """A slow read gives empty pages that only say to ask again. They are passed over."""
    page = await source.read_logs(LogQuery(uid=uid, **query))
    while page.more and not (page.lines or page.gap):
        page = await source.read_logs(LogQuery(uid=uid, cursor=page.cursor))
    return page
