"""The event feed over HTTP, as server-sent events."""

import re
import time
from collections.abc import AsyncIterator, Callable
from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from fastapi.sse import EventSourceResponse, format_sse_event
from pydantic import AfterValidator, Field

from covey.api.auth.access import requires
from covey.api.auth.caller import Caller, caller
from covey.api.context import ApiContext
from covey.api.read.feed_cursor import MOST_RECENT, Cursor, Gone, commit_of
from covey.api.server.errors import error_response
from covey.api.server.inputs import Context, Name, ObjectName, Parameters
from covey.api.server.openapi import reference
from covey.bus.errors import Unavailable
from covey.bus.feed.reader import FeedEvent
from covey.schemas.api.core import Leaders
from covey.schemas.api.events import Event
from covey.schemas.errors import quoted, suggest
from covey.schemas.objects.kind_info import Access
from covey.schemas.objects.kinds import RESOURCES
from covey.schemas.objects.token import Grant

router = APIRouter(prefix="/v1")

_KEEPALIVE_SECONDS = 1
_STALE_SECONDS = 2
_EVENTS = {EventSourceResponse.media_type: {"schema": reference(Event)}}
_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


def _check_position(text: str) -> str:
    if not re.fullmatch(r"[0-9]{15}-[0-9]{15}-[0-9]{8}", text):
        raise ValueError(
            f"{quoted(text)} is not a position; use an event's `sequence` or a list's `position`"
        )
    return text


def _check_kind(word: str) -> str:
    for resource in RESOURCES.values():
        if word.lower() in (resource.singular, resource.plural):
            return resource.singular
    known = [resource.singular for resource in RESOURCES.values()]
    raise ValueError(f"{quoted(word)} is not a kind; {suggest(word, known)}")


FeedPosition = Annotated[str, AfterValidator(_check_position)]


class EventQuery(Parameters):
    after: FeedPosition | None = Field(default=None, description="Without it, from now.")
    recent: int = Field(default=0, ge=0, le=MOST_RECENT, description="Begin with the last so many.")
    follow: bool = Field(default=True, description="If false, it ends with the newest event.")
    kind: list[Annotated[str, AfterValidator(_check_kind)]] = Field(default=[])
    namespace: Name | None = None
    service: Name | None = None
    job: Name | None = Field(default=None, description="It, its runs and their tasks.")
    run: ObjectName | None = Field(default=None, description="It and its tasks.")
    name: ObjectName | None = None

    def filter_for(self, grant: Grant) -> Callable[[FeedEvent], bool]:
        """Whether an event was asked for, and is of an object that the token may read."""
        hidden = {each.singular for each in RESOURCES.values() if not each.read.allows(grant)}
        return lambda event: (
            event.is_reset
            or (
                grant.covers(event.namespace)
                and not (hidden and event.kind in hidden)
                and (not self.kind or event.kind in self.kind)
                and self.namespace in (None, event.namespace)
                and self.service in (None, event.service)
                and self.job in (None, event.job)
                and self.run in (None, event.run)
                and self.name in (None, event.name)
            )
        )


async def _count_stream(context: Context) -> AsyncIterator[None]:
    """FastAPI leaves a dependency only once the response has ended."""
    with context.streams.one():
        yield


@router.get(
    "/events",
    response_class=StreamingResponse,
    dependencies=[Depends(_count_stream)],
    responses={200: {"description": "Each `data:` line", "content": _EVENTS}},
)
@requires(Access.READ)
async def follow_events(
    context: Context,
    query: Annotated[EventQuery, Query()],
    last_event_id: Annotated[FeedPosition | None, Header()] = None,
) -> Response:
    """Every change to an object, in order. A position that cannot be resumed from is a 410."""
    if query.after and query.recent:
        raise HTTPException(400, "give `after` or `recent`, not both")
    await context.bus.messenger.wait_connected(1)  # The process may have only just started.
    # A browser that reconnects repeats its first URL, so the header is the newer of the two.
    if after := last_event_id or query.after:
        cursor = await Cursor.after(context.feed, context.bus, after)
    else:
        admits = query.filter_for(caller().grant)
        cursor = await Cursor.before_last(context.feed, context.bus, query.recent, admits)
    return EventSourceResponse(_messages(context, caller(), cursor, query), 200, _HEADERS)


@router.get("/leaders")
@requires(Access.READ)
async def list_leaders(context: Context) -> Leaders:
    """Losing a leader makes no event, so whatever shows health live asks this too."""
    return Leaders(leaders=tuple(sorted(await context.bus.leaders())))


async def _messages(
    context: ApiContext, sender: Caller, cursor: Cursor, query: EventQuery
) -> AsyncIterator[bytes]:
    """A page is read only once the one before is sent, so a slow reader holds just that.

    Events are already JSON on one line, so a page is framed as bytes and sent in one write.
    FastAPI's own streaming would decode, queue and send each event by itself.
    """
    admits = query.filter_for(sender.grant)
    try:
        yield _keepalive(cursor)
        sent_at = time.monotonic()
        while query.follow or not cursor.at_end:
            context.feed.check_open()
            if cursor.at_end:
                await cursor.wait(sent_at + _KEEPALIVE_SECONDS - time.monotonic())
            events = filter(admits, await cursor.advance())
            await _check_token(context, sender, cursor)
            text = b"".join(b"id: %b\ndata: %b\n\n" % (e.position.encode(), e.text) for e in events)
            if text or time.monotonic() >= sent_at + _KEEPALIVE_SECONDS:
                yield text or _keepalive(cursor)
                sent_at = time.monotonic()
    except (Gone, Unavailable, HTTPException) as error:
        yield format_sse_event(event="error", data_str=bytes(error_response(error).body).decode())


async def _check_token(context: ApiContext, sender: Caller, cursor: Cursor) -> None:
    """A revocation is a commit, so a view that has reached the cursor knows of any before it."""
    if sender.stored is None:
        return
    cache = context.cache
    behind = cursor.position and cache.position < commit_of(cursor.position)
    if behind or cache.age > _STALE_SECONDS:
        await context.fresh()
    sender.require_valid(cache.view, context.bus.now())


def _keepalive(cursor: Cursor) -> bytes:
    """Its id moves a reader past what was filtered out, so that its position does not age."""
    return format_sse_event(comment="alive", id=cursor.position or None)
