"""`covey logs`."""

import asyncio
from collections.abc import Iterable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated

from cyclopts import Parameter, validators

from covey.cli.config import connect
from covey.cli.exits import Exit, UsageError
from covey.cli.options import Namespace, Region
from covey.cli.output.logs import LineWriter
from covey.cli.output.text import warn
from covey.cli.task_lookup import (
    current_tasks,
    find_service_or_task,
    has_run,
    previous_tasks,
    scaled_away,
    tasks_of,
)
from covey.cli.wait.loop import Deadline
from covey.client import Client, Invalid, NotFound, Unavailable
from covey.schemas import Task
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.units import parse_duration
from covey.schemas.wording import quoted

_POLL_SECONDS = 0.25


async def logs(
    name: str,
    /,
    *,
    follow: Annotated[bool, Parameter(name=["--follow", "-f"])] = False,
    tail: Annotated[int | None, Parameter(validator=validators.Number(gte=0))] = None,
    since: str | None = None,
    previous: Annotated[bool, Parameter(name=["--previous", "-p"])] = False,
    sidecar: str | None = None,
    timestamps: bool = False,
    namespace: Namespace = DEFAULT_NAMESPACE,
    region: Region = None,
) -> Exit:
    """Print what tasks wrote to stdout and stderr.

    Parameters
    ----------
    name
        A task, or a service. For a service, each replica's running task, or else its last one.
    follow
        Keep printing, until the task ends or the service is deleted.
    tail
        Start this many lines from the end of each task's output.
    since
        Leave out lines older than a duration, such as 10m, or a time, such as 2030-01-31T09:00.
    previous
        Print the last ended task of each replica or, for a task, the one that it replaced.
    sidecar
        Print this sidecar's output instead of the main program's.
    timestamps
        Start each line with the time at which it was written, in UTC.
    """
    if follow and previous:
        raise UsageError("--previous prints tasks that have ended, so it cannot go with --follow")
    start = None if since is None else parse_since(since, datetime.now(UTC))
    writer = LineWriter(timestamps=timestamps)
    async with AsyncExitStack() as stack:
        stack.callback(writer.break_line)
        client = await stack.enter_async_context(connect(region))
        source = await find_service_or_task(client, namespace, name)
        printer = _Printer(client, namespace, start, sidecar, writer)
        if previous:
            printer.add(await previous_tasks(client, namespace, source), tail)
            return await printer.print_once(f"No earlier task of {name} is kept.")
        tasks = await tasks_of(client, namespace, source)
        printer.add(current_tasks(task for task in tasks if not scaled_away(task, source)), tail)
        if not follow:
            return await printer.print_once(f"{name} has no output, as no task has started yet.")
        known = {task.metadata.uid for task in tasks if has_run(task)}
        while True:
            await printer.print_news()
            if printer.all_refused:
                return Exit.REFUSED
            printer.keep(task for task in tasks if not task.finished)
            if isinstance(source, Task) and all(task.finished for task in tasks):
                return Exit.YES
            await asyncio.sleep(_POLL_SECONDS)
            try:
                tasks = await Deadline().ask(lambda: tasks_of(client, namespace, source))
            except NotFound:
                await printer.print_news()
                return Exit.YES
            printer.add((t for t in tasks if has_run(t) and t.metadata.uid not in known), None)
            known = {task.metadata.uid for task in tasks if has_run(task)}


def parse_since(text: str, now: datetime) -> datetime:
    """A time without a zone is local."""
    with suppress(ValueError, OverflowError):
        return now - parse_duration(text)
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).astimezone(UTC)
    raise UsageError(
        f"--since: {quoted(text)} is neither a duration, such as 10m, "
        "nor a time, such as 2030-01-31T09:00"
    )


@dataclass
class _Place:
    """How far one task's output has been printed."""

    tail: int | None
    cursor: str | None = None
    complaint: str | None = None


class _Printer:
    def __init__(
        self,
        client: Client,
        namespace: str,
        since: datetime | None,
        sidecar: str | None,
        writer: LineWriter,
    ) -> None:
        self._client = client
        self._namespace = namespace
        self._since, self._sidecar, self._writer = since, sidecar, writer
        self._places: dict[str, _Place] = {}
        self._seen = 0
        self._refused: set[str] = set()

    @property
    def all_refused(self) -> bool:
        """As when no task has the sidecar. In a rollout, only some may lack it."""
        return 0 < self._seen == len(self._refused)

    def add(self, tasks: Iterable[Task], tail: int | None) -> None:
        for task in tasks:
            self._places[task.metadata.name] = _Place(tail)
            self._seen += 1
        self._writer.named = self._seen > 1

    def keep(self, tasks: Iterable[Task]) -> None:
        names = {task.metadata.name for task in tasks}
        self._places = {name: place for name, place in self._places.items() if name in names}

    async def print_once(self, if_none: str) -> Exit:
        if not self._places:
            warn(if_none)
        return Exit.YES if await self.print_news() else Exit.REFUSED

    async def print_news(self) -> bool:
        """Print all that is new, a task at a time. False if some of it could not be had."""
        for name, place in self._places.items():
            try:
                await self._print_task(name, place)
                place.complaint = None
            except (NotFound, Unavailable, Invalid) as error:
                if isinstance(error, Invalid):
                    self._refused.add(name)
                gone = isinstance(error, NotFound)
                complaint = f"{name} was deleted, with any unread output" if gone else str(error)
                if complaint != place.complaint:
                    self._interrupt(complaint)
                place.complaint = complaint
        return not any(place.complaint for place in self._places.values())

    async def _print_task(self, name: str, place: _Place) -> None:
        while True:
            page = await self._client.logs(
                name,
                namespace=self._namespace,
                cursor=place.cursor,
                tail=None if place.cursor else place.tail,
                since=None if place.cursor else self._since,
                sidecar=self._sidecar,
            )
            if page.gap:
                self._interrupt(f"{name}: {page.gap}")
            self._writer.write(name, page.lines)
            place.cursor = page.cursor or place.cursor
            if not page.more:
                self._writer.flush()
                return

    def _interrupt(self, notice: str) -> None:
        self._writer.flush()
        self._writer.break_line(always=True)
        warn(notice)
