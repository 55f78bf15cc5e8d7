"""Which tasks a name stands for, when it may be a service's or a task's."""

from collections.abc import Iterable
from contextlib import suppress

from covey.client import Client, Invalid, NotFound
from covey.schemas import Service, Task
from covey.schemas.errors import quoted
from covey.schemas.objects.task import Slot


def current_tasks(tasks: Iterable[Task]) -> list[Task]:
    """Each slot's running tasks or, when it has none, the newest that ran."""
    slots: dict[Slot, list[Task]] = {}
    for task in sorted(filter(has_run, tasks), key=lambda task: task.spec.epoch):
        slots.setdefault(task.slot, []).append(task)
    chosen: list[Task] = []
    for slot in sorted(slots, key=lambda slot: (isinstance(slot, str), slot)):
        running = [task for task in slots[slot] if not task.finished and not task.status.lost]
        chosen += running or slots[slot][-1:]
    return chosen


def scaled_away(task: Task, found: Service | Task) -> bool:
    replicas = found.spec.replicas if isinstance(found, Service) else None
    return task.finished and replicas is not None and (task.spec.slot or 0) > replicas


def has_run(task: Task) -> bool:
    return task.status.started_at is not None or task.status.exit_code is not None


async def find_service_or_task(client: Client, namespace: str, name: str) -> Service | Task:
    try:
        return await client.get(Service, name, namespace=namespace)
    except Invalid:  # A task's name can be longer than a service's.
        return await client.get(Task, name, namespace=namespace)
    except NotFound as error:
        with suppress(NotFound):
            return await client.get(Task, name, namespace=namespace)
        # The API's message may suggest a service that was meant.
        raise NotFound(f"there is no task {quoted(name)}, and {error}", error.status) from None


async def tasks_of(client: Client, namespace: str, found: Service | Task) -> list[Task]:
    name = found.metadata.name
    if isinstance(found, Task):
        return [await client.get(Task, name, namespace=namespace)]
    service = await client.get(Service, name, namespace=namespace)
    tasks = await client.list(Task, namespace=namespace, service=name)
    return [task for task in tasks if task.metadata.owner_uid == service.metadata.uid]


async def previous_tasks(client: Client, namespace: str, found: Service | Task) -> list[Task]:
    """Each slot's last task that ended or, of a task, the last that ran before it in its slot."""
    if isinstance(found, Service):
        tasks = await tasks_of(client, namespace, found)
        return current_tasks(t for t in tasks if t.finished and not scaled_away(t, found))
    service = found.spec.service if found.service_key else None
    earlier = [
        task
        for task in await client.list(Task, namespace=namespace, service=service)
        if (task.metadata.owner_uid, task.slot) == (found.metadata.owner_uid, found.slot)
        and task.spec.epoch < found.spec.epoch
        and has_run(task)
    ]
    return sorted(earlier, key=lambda task: task.spec.epoch)[-1:]
