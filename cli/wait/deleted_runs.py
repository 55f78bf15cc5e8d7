"""Waiting until the runs of a deleted job or service have stopped."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from covey.cli.output.text import counted
from covey.cli.wait.loop import LINE_SECONDS, Pending, Progress, Result, Succeeded, poll
from covey.cli.wait.service import warn_of_lost
from covey.cli.wait.target import WaitTarget
from covey.client import NotFound
from covey.schemas import Task

_PATIENCE_SECONDS = 600
"""Without a task ending. As long as a service's default `update.deadline`."""


def _stopping(tasks: Sequence[Task]) -> list[Task]:
    return [task for task in tasks if not task.status.lost]


def check_runs_stopped(tasks: Sequence[Task]) -> Result:
    """It succeeds once each task has ended or is lost."""
    if not (count := len(_stopping(tasks))):
        return Succeeded()
    left = counted(count, "task")
    return Pending(
        f"waiting for {left} of its runs to stop",
        doing=f"with {left} still to stop",
        limit=_PATIENCE_SECONDS,
        marker=count,
    )


async def until_runs_stopped(target: WaitTarget) -> None:
    client = target.client

    async def read(last: list[Task] | None, hold: float) -> list[Task]:
        if last:
            with suppress(NotFound):
                await client.changed(_stopping(last)[-1], wait=hold)
            await asyncio.sleep(LINE_SECONDS if last[1:] else 0)
        tasks = await client.list(Task, namespace=target.namespace, job=target.name, finished=False)
        # Another job may take the name meanwhile.
        runs = {task.metadata.owner_uid for task in last or tasks}
        return [task for task in tasks if task.metadata.owner_uid in runs]

    show = Progress(target.label).show_pending
    tasks, result = await poll(read, check_runs_stopped, target.deadline, show)
    if tasks and not _stopping(tasks):
        warn_of_lost(target, tasks)
    await target.finish(result)
