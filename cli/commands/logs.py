"""`covey logs`."""

import asyncio
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from functools import partial
from typing import Annotated

from cyclopts import Parameter, validators

from covey.cli.config import connect
from covey.cli.exits import Exit, UsageError
from covey.cli.options import Namespace, Region
from covey.cli.output.logs import LineWriter, LogPrinter
from covey.cli.output.text import warn, with_reason
from covey.cli.task_lookup import (
    current_tasks,
    find_named,
    has_run,
    previous_tasks,
    runs_with_output,
    scaled_away,
    tasks_of,
)
from covey.cli.wait.loop import Deadline
from covey.client import Client, NotFound
from covey.schemas import Job, Run, Task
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
        name: A service, job, run or task. For a service, each replica's running task, or else its
            last one. For a run, all its tasks. For a job, its newest run that has output.
        follow: Keep printing, until the task or run ends, or the service is deleted.
        tail: Start this many lines from the end of each task's output.
        since: Leave out lines older than a duration, such as 10m, or a time, such as
            2030-01-31T09:00.
        previous: Print the last ended task of each replica. For a task, the one that it replaced;
            for a run, each slot's attempt before the last; for a job, the run before.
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
        found = await find_named(client, namespace, name)
        printer = LogPrinter(client, namespace, start, sidecar, writer)
        if isinstance(found, Job):
            runs = await runs_with_output(client, namespace, found, soon=follow)
            if not (runs := runs[:-1] if previous else runs):
                warn(f"No {'earlier ' * previous}run of {name} has output that is kept.")
                return Exit.YES
            found, previous = runs[-1], False
            warn(f"Run {found.metadata.name} ({found.status.state}):")
        if previous:
            printer.add(await previous_tasks(client, namespace, found), tail)
            return await printer.print_once(f"No earlier task of {name} is kept.")
        if isinstance(found, Run):
            return await _print_run(client, found, printer, tail, follow=follow)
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


async def _print_run(
    client: Client, run: Run, printer: LogPrinter, tail: int | None, *, follow: bool
) -> Exit:
    namespace, name = run.metadata.namespace or DEFAULT_NAMESPACE, run.metadata.name
    known: set[str] = set()
    while True:
        # Read after the run, so that a run that has ended has no task left to come.
        tasks = await Deadline().ask(partial(tasks_of, client, namespace, run))
        new = [task for task in tasks if has_run(task) and task.metadata.uid not in known]
        known |= {task.metadata.uid for task in new}
        new.sort(key=lambda task: (task.spec.slot or 0, task.spec.node or "", task.spec.epoch))
        printer.add(new, tail, more_to_come=follow and run.status.total > 1)
        if run.finished or not follow:
            state = with_reason(run.status.state, run.status.reason)
            nothing = f"{name} has no output that is kept. Its state is {state}"
            outcome = await printer.print_once(None if known else nothing)
            printer.point_to_failed_init(tasks)
            return outcome
        await printer.print_new()
        if printer.all_refused:
            return Exit.REFUSED
        printer.keep(task for task in tasks if not task.finished)
        await asyncio.sleep(_POLL_SECONDS)
        try:
            run = await Deadline().ask(partial(client.get, Run, name, namespace=namespace))
        except NotFound:
            await printer.print_new()
            return Exit.YES
        tail = None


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
