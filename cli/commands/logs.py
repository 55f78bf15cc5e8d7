"""`covey logs`."""

import asyncio
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from typing import Annotated

from cyclopts import Parameter, validators

from covey.cli.config import connect
from covey.cli.exits import Exit, UsageError
from covey.cli.options import Namespace, Region
from covey.cli.output.logs import LineWriter, LogPrinter
from covey.cli.task_lookup import (
    current_tasks,
    find_service_or_task,
    has_run,
    previous_tasks,
    scaled_away,
    tasks_of,
)
from covey.cli.wait.loop import Deadline
from covey.client import NotFound
from covey.schemas import Task
from covey.schemas.errors import quoted
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.units import parse_duration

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

    Args:
        name: A task, or a service. For a service, each replica's running task, or else its last
            one.
        follow: Keep printing, until the task ends or the service is deleted.
        tail: Start this many lines from the end of each task's output.
        since: Leave out lines older than a duration, such as 10m, or a time, such as
            2030-01-31T09:00.
        previous: Print the last ended task of each replica or, for a task, the one that it
            replaced.
        sidecar: Print this sidecar's output instead of the main program's.
        timestamps: Start each line with the time at which it was written, in UTC.
    """
    if follow and previous:
        raise UsageError("--previous prints tasks that have ended, so it cannot go with --follow")
    start = None if since is None else parse_since(since, datetime.now(UTC))
    writer = LineWriter(timestamps=timestamps)
    async with AsyncExitStack() as stack:
        stack.callback(writer.break_line)
        client = await stack.enter_async_context(connect(region))
        found = await find_service_or_task(client, namespace, name)
        printer = LogPrinter(client, namespace, start, sidecar, writer)
        if previous:
            printer.add(await previous_tasks(client, namespace, found), tail)
            return await printer.print_once(f"No earlier task of {name} is kept.")
        tasks = await tasks_of(client, namespace, found)
        printer.add(current_tasks(task for task in tasks if not scaled_away(task, found)), tail)
        if not follow:
            return await printer.print_once(f"{name} has no output, as no task has started yet.")
        known = {task.metadata.uid for task in tasks if has_run(task)}
        while True:
            await printer.print_new()
            if printer.all_refused:
                return Exit.REFUSED
            printer.keep(task for task in tasks if not task.finished)
            if isinstance(found, Task) and all(task.finished for task in tasks):
                return Exit.YES
            await asyncio.sleep(_POLL_SECONDS)
            try:
                tasks = await Deadline().ask(lambda: tasks_of(client, namespace, found))
            except NotFound:
                await printer.print_new()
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
