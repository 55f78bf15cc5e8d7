"""The rows and documents that `covey get -w` prints as objects change."""

import json
import time
from contextlib import aclosing, suppress
from dataclasses import replace

from covey.cli.options import Output
from covey.cli.output.events import warn_of_outage, warn_without_relay
from covey.cli.output.formats import as_yaml
from covey.cli.output.job_rows import is_finished_work
from covey.cli.output.tables import TableContext, object_rows, table_context
from covey.cli.output.text import Row, cell, clean, say, warn
from covey.client import Change, Client, Snapshot, Unavailable
from covey.client.watch.filter import Scope
from covey.schemas import Node, Task
from covey.schemas.objects.kinds import RESOURCES, Kind, Stored, to_document
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE

_NODE_USE_SECONDS = 1
_LEAST_WIDTHS = {"EVENT": 7, "HEALTH": 11, "STATE": 10, "DESIRED": 8, "LAST-RUN": 9, "AGE": 4}
"""The width of the longest word, so that these columns do not move."""
_CLOCKS = dict.fromkeys(("AGE", "ENDED", "NEXT", "DURATION", "LAST-SUCCESS"))
"""The columns that change by themselves."""


async def watch_objects(
    client: Client, kind: Kind, scope: Scope, after: str | None, output: Output
) -> None:
    if scope.name is not None and after is None:  # A misspelt name is an error, not silence.
        await client.get(kind, scope.name, namespace=scope.namespace or DEFAULT_NAMESPACE)
    await warn_without_relay(client)
    table = _Table(
        client, kind, output == "wide", RESOURCES[kind].namespaced and not scope.namespace
    )
    watch = client.watch(kind, **scope._asdict(), after=after, on_outage=warn_of_outage)
    async with aclosing(watch):
        async for update in watch:
            if isinstance(update, Snapshot) and update.reset:
                warn(f"Changes may have been missed, as {update.reset}. Listing again.")
            if output in ("json", "yaml"):
                data = _as_data(update)
                print(json.dumps(data) if output == "json" else f"---\n{as_yaml(data)}", flush=True)
            elif output == "name":
                for obj in _objects(update):
                    say(clean(obj.metadata.name))
            elif isinstance(update, Snapshot) and not (scope.name or scope.job or scope.run):
                items = [obj for obj in update.items if not is_finished_work(obj)]
                await table.show(replace(update, items=items))
            else:
                await table.show(update)


def _objects(update: Snapshot[Stored] | Change[Stored]) -> list[Stored]:
    return update.items if isinstance(update, Snapshot) else [update.object]


def _as_data(update: Snapshot[Stored] | Change[Stored]) -> dict[str, object]:
    if isinstance(update, Change):
        document = to_document(update.object)
        return {"type": update.type, "position": update.position, "object": document}
    items = list(map(to_document, update.items))
    return {"type": "snapshot", "position": update.position, "reset": update.reset, "items": items}


class _Table:
    """Rows as they come. A change that does not show in the columns prints none."""

    def __init__(self, client: Client, kind: Kind, wide: bool, namespaces: bool) -> None:
        self._client = client
        self._kind = kind
        self._wide = wide
        self._namespaces = namespaces
        self._context = TableContext()
        self._refreshed_at = float("-inf")
        self._widths: dict[str, int] = {}
        self._shown: dict[tuple[object, object], Row] = {}

    async def show(self, update: Snapshot[Stored] | Change[Stored]) -> None:
        objects = _objects(update)
        if isinstance(update, Snapshot):
            self._widths, self._shown = {}, {}
            if not objects:
                warn(f"No {RESOURCES[self._kind].plural} yet.")
        await self._refresh_context(objects)
        event = update.type if isinstance(update, Change) else "listed"
        rows = object_rows(objects, self._context, wide=self._wide, namespaces=self._namespaces)
        self._print([{"EVENT": event} | row for row in rows if self._shows_change(event, row)])

    async def _refresh_context(self, objects: list[Stored]) -> None:
        if self._kind is Node:
            outdated = time.monotonic() > self._refreshed_at + _NODE_USE_SECONDS
        else:
            outdated = any(isinstance(o, Task) and not self._context.knows_host(o) for o in objects)
        if outdated:
            with suppress(Unavailable):  # The watch reports outages.
                self._context = await table_context(self._client, self._kind)
            self._refreshed_at = time.monotonic()

    def _shows_change(self, event: str, row: Row) -> bool:
        key, ageless = (row.get("NAMESPACE"), row["NAME"]), row | _CLOCKS
        before = self._shown.pop(key, None)
        if event != "deleted":
            self._shown[key] = ageless
        return event != "updated" or before != ageless

    def _print(self, rows: list[Row]) -> None:
        lines = [{heading: cell(value) for heading, value in row.items()} for row in rows]
        if lines and not self._widths:
            lines.insert(0, {heading: heading for heading in lines[0]})
        for line in lines:
            for heading, text in line.items():
                width = self._widths.get(heading) or _LEAST_WIDTHS.get(heading, 0)
                self._widths[heading] = max(width, len(text))
        for line in lines:
            say("  ".join(text.ljust(self._widths[h]) for h, text in line.items()).rstrip())
