"""Which tasks a name stands for, when it may be a service's, a job's, a run's or a task's."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from covey.client import Client, Invalid, NotFound
from covey.schemas import Job, Run, Service, Task
from covey.schemas.errors import quoted
from covey.schemas.objects.task import Slot

Named = Service | Job | Run | Task
N = TypeVar("N", bound=Named)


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


def scaled_away(task: Task, found: Named) -> bool:
    replicas = found.spec.replicas if isinstance(found, Service) else None
    return task.finished and replicas is not None and (task.spec.slot or 0) > replicas


def has_run(task: Task) -> bool:
    return task.status.started_at is not None or task.status.exit_code is not None


async def find_named(
    client: Client, namespace: str, name: str, kinds: Sequence[type[N]] = (Service, Job, Task, Run)
) -> N:
    """The object of the first of the kinds that has one of this name."""
    errors: dict[type, NotFound | Invalid] = {}
    for kind in kinds:
        try:
            return await client.get(kind, name, namespace=namespace)
        except (NotFound, Invalid) as error:  # A generated name can be too long for a service.
            errors[kind] = error
    raise nothing_named(name, errors)


def nothing_named(name: str, errors: Mapping[type, NotFound | Invalid]) -> NotFound | Invalid:
    """One error for the kinds that were tried. One that suggests a name is preferred."""
    missing = {kind: error for kind, error in errors.items() if isinstance(error, NotFound)}
    if not missing:
        return [*errors.values()][-1]
    best = max(missing, key=lambda kind: (";" in str(missing[kind]), kind is Service))
    text = str(missing.pop(best))
    if missing.pop(Task, None):
        text = f"there is no task {quoted(name)}, and {text}"
    if missing and ";" not in text:
        text += f", nor a {' or '.join(kind.__name__.lower() for kind in missing)}"
    return NotFound(text, 404)


async def runs_of(client: Client, owner: Job | Service) -> list[Run]:
    """Oldest first."""
    metadata = owner.metadata
    runs = await client.list(Run, namespace=metadata.namespace, job=metadata.name)
    own = (run for run in runs if run.metadata.owner_uid == metadata.uid)
    return sorted(own, key=lambda run: run.order)


async def tasks_of(client: Client, namespace: str, found: Named) -> list[Task]:
    """A job's are those of all its runs."""
    name = found.metadata.name
    match found:
        case Task():
            return [await client.get(Task, name, namespace=namespace)]
        case Service():
            owners = [await client.get(Service, name, namespace=namespace)]
            tasks = await client.list(Task, namespace=namespace, service=name)
        case Job():
            owners = await runs_of(client, found)
            tasks = await client.list(Task, namespace=namespace, job=name)
        case Run():
            owners, tasks = [found], await client.list(Task, namespace=namespace, run=name)
    uids = {owner.metadata.uid for owner in owners}
    return [task for task in tasks if task.metadata.owner_uid in uids]


async def runs_with_output(client: Client, namespace: str, job: Job, *, soon: bool) -> list[Run]:
    """Those with a task that has run, oldest first. With `soon`, also one that is about to."""
    runs, tasks = await runs_of(client, job), await tasks_of(client, namespace, job)
    started = {task.metadata.owner_uid for task in tasks if has_run(task)}
    chosen = [run for run in runs if run.metadata.uid in started]
    if soon and all(run.finished for run in chosen):
        chosen += [run for run in runs if not run.finished][:1]
    return chosen


async def previous_tasks(client: Client, namespace: str, found: Service | Run | Task) -> list[Task]:
    """Each slot's last task that ended. Of a task or a run, those that ran just before."""
    if isinstance(found, Run):
        tasks = await tasks_of(client, namespace, found)
        latest = {task.metadata.uid for task in current_tasks(tasks)}
        return current_tasks(task for task in tasks if task.metadata.uid not in latest)
    if isinstance(found, Service):
        tasks = await tasks_of(client, namespace, found)
        return current_tasks(t for t in tasks if t.finished and not scaled_away(t, found))
    service = found.spec.service if found.service_key else None
    run = found.spec.service if found.spec.attempt else None
    earlier = [
        task
        for task in await client.list(Task, namespace=namespace, service=service, run=run)
        if (task.metadata.owner_uid, task.slot) == (found.metadata.owner_uid, found.slot)
        and task.spec.epoch < found.spec.epoch
        and has_run(task)
    ]
    return sorted(earlier, key=lambda task: task.spec.epoch)[-1:]
