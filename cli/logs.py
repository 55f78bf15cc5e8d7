"""`covey logs`."""

import asyncio
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter, validators

from ..client import Client, Invalid, NotFound, Unavailable
from ..schemas import Service, Task
from ..schemas.metadata import DEFAULT_NAMESPACE
from ..schemas.task import Slot
from .connection import connect
from .exits import Exit
from .options import Namespace, Region
from .patience import Patience
from .text import clean, warn

_POLL_SECONDS = 0.25
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")


async def logs(
    name: str,
    /,
    *,
    follow: Annotated[bool, Parameter(name=["--follow", "-f"])] = False,
    tail: Annotated[int | None, Parameter(validator=validators.Number(gte=0))] = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    region: Region = None,
) -> Exit:
    """Print what tasks wrote to stdout and stderr.

    Parameters
    ----------
    name
        A task; or a service, for each slot's running task, or else the newest that ran.
    follow
        Keep printing, until the task ends or the service is deleted.
    tail
        Start this many lines from the end of each task's output.
    """
    async with connect(region) as client:
        source = await _find(client, namespace, name)
        tasks = await _tasks_of(client, namespace, source)
        chosen = current_tasks(task for task in tasks if not _scaled_away(task, source))
        printer = _Printer(client, namespace)
        printer.add(chosen, tail)
        if not follow:
            if not chosen:
                warn(f"Nothing of {name} has run yet.")
            return Exit.YES if await printer.print_news() else Exit.REFUSED
        known = {task.metadata.uid for task in tasks if _ran(task)}
        while True:
            await printer.print_news()
            printer.keep(task for task in tasks if not task.finished)
            if isinstance(source, Task) and all(task.finished for task in tasks):
                return Exit.YES
            await asyncio.sleep(_POLL_SECONDS)
            try:
                tasks = await Patience().ask(lambda: _tasks_of(client, namespace, source))
            except NotFound:
                await printer.print_news()
                return Exit.YES
            printer.add((t for t in tasks if _ran(t) and t.metadata.uid not in known), None)
            known = {task.metadata.uid for task in tasks if _ran(task)}


def current_tasks(tasks: Iterable[Task]) -> list[Task]:
    """Each slot's running tasks or, when it has none, the newest that ran."""
    slots: dict[Slot, list[Task]] = {}
    for task in sorted(filter(_ran, tasks), key=lambda task: task.spec.epoch):
        slots.setdefault(task.slot, []).append(task)
    chosen: list[Task] = []
    for slot in sorted(slots, key=lambda slot: (isinstance(slot, str), slot)):
        running = [task for task in slots[slot] if not task.finished and not task.status.lost]
        chosen += running or slots[slot][-1:]
    return chosen


def _scaled_away(task: Task, source: Service | Task) -> bool:
    replicas = source.spec.replicas if isinstance(source, Service) else None
    return task.finished and replicas is not None and (task.spec.slot or 0) > replicas


def _ran(task: Task) -> bool:
    return task.status.started_at is not None or task.status.exit_code is not None


async def _find(client: Client, namespace: str, name: str) -> Service | Task:
    try:
        return await client.get(Service, name, namespace=namespace)
    except Invalid:  # A task's name can be longer than a service's.
        return await client.get(Task, name, namespace=namespace)
    except NotFound as error:
        with suppress(NotFound):
            return await client.get(Task, name, namespace=namespace)
        message = str(error).replace("no service", "no service or task", 1)
        raise NotFound(message, error.status) from None


async def _tasks_of(client: Client, namespace: str, source: Service | Task) -> list[Task]:
    name = source.metadata.name
    if isinstance(source, Task):
        return [await client.get(Task, name, namespace=namespace)]
    service = await client.get(Service, name, namespace=namespace)
    tasks = await client.list(Task, namespace=namespace, service=name)
    return [task for task in tasks if task.metadata.owner_uid == service.metadata.uid]


@dataclass
class _Place:
    """How far one task's output has been printed."""

    tail: int | None
    cursor: str | None = None
    complaint: str | None = None


class _Printer:
    def __init__(self, client: Client, namespace: str) -> None:
        self._client = client
        self._namespace = namespace
        self._places: dict[str, _Place] = {}
        self._seen = 0

    def add(self, tasks: Iterable[Task], tail: int | None) -> None:
        for task in tasks:
            self._places[task.metadata.name] = _Place(tail)
            self._seen += 1

    def keep(self, tasks: Iterable[Task]) -> None:
        names = {task.metadata.name for task in tasks}
        self._places = {name: place for name, place in self._places.items() if name in names}

    async def print_news(self) -> bool:
        """Print all that is new, a task at a time. False if some of it could not be had."""
        for name, place in self._places.items():
            try:
                await self._print_task(name, place)
                place.complaint = None
            except NotFound:
                continue  # It was collected a moment ago.
            except Unavailable as error:
                if str(error) != place.complaint:
                    warn(str(error))
                place.complaint = str(error)
        return not any(place.complaint for place in self._places.values())

    async def _print_task(self, name: str, place: _Place) -> None:
        prefix = f"{clean(name)} | " if self._seen > 1 else ""
        while True:
            tail = None if place.cursor else place.tail
            page = await self._client.logs(
                name, namespace=self._namespace, cursor=place.cursor, tail=tail
            )
            sys.stdout.write("".join(f"{prefix}{_harmless(line.text)}\n" for line in page.lines))
            sys.stdout.flush()
            place.cursor = page.cursor or place.cursor
            if not page.more:
                return


def _harmless(line: str) -> str:
    """Without colours, and with other control characters but tabs spelled out."""
    plain = _COLOUR.sub("", line.rstrip("\r\n"))
    return _CONTROL.sub(lambda found: clean(found[0]), plain)
