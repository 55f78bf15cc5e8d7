"""What a command says of the volumes that it keeps, reuses or makes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from covey.cli.kinds import object_label
from covey.cli.output.text import say, service_label
from covey.client import Client
from covey.schemas import Job, Service, Task, Volume
from covey.schemas.errors import some_of
from covey.schemas.manifest.volume_changes import VolumeChanges, volume_changes
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE


def volume_notes(changes: VolumeChanges | None) -> Iterator[str]:
    if changes is None:
        return
    if changes.reused:
        yield f"Volumes reused, with the data that they hold: {_with_nodes(changes.reused)}."
    if changes.new:
        unless = ", unless a node reports that it has them" if changes.awaiting_nodes else ""
        yield f"New, empty volumes{unless}: {some_of(changes.new)}."
    if changes.kept:
        yield f"Volumes kept, with their data, but not in use: {_with_nodes(changes.kept)}."


def say_volumes(label: str, changes: VolumeChanges | None) -> None:
    for note in volume_notes(changes):
        say(f"{label}: {note}")


async def volumes_scaled(client: Client, service: Service, replicas: int) -> VolumeChanges | None:
    """Call it before scaling, since that creates the new volumes."""
    if not service.spec.task.volume_names:
        return None
    name, namespace = service.metadata.name, service.metadata.namespace
    listed = await client.list(Volume, namespace=namespace, service=name)
    volumes = (volume for volume in listed if not volume.spec.shared)
    return volume_changes(name, service.spec, replace(service.spec, replicas=replicas), volumes)


async def say_volumes_left(
    client: Client, deleted: Service | Job, region: str | None = None, *, shared: bool = True
) -> None:
    """Without `shared`, it names only the slots' own volumes."""
    name, namespace = deleted.metadata.name, deleted.metadata.namespace
    label = object_label(type(deleted).__name__, namespace, name)
    label += f" in {region}" if region else ""
    if isinstance(deleted, Service):
        listed = await client.list(Volume, namespace=namespace, service=name)
        own = (volume for volume in listed if not volume.spec.shared)
        if changes := volume_changes(name, deleted.spec, None, own):
            say_volumes(label, changes)
            say(f"{label}: A new service of this name reuses them; {_release(namespace)}.")
    if shared:
        await say_shared_volumes_left(client, label, namespace, [deleted])


async def say_shared_volumes_left(
    client: Client, label: str, namespace: str | None, deleted: Iterable[Service | Job]
) -> None:
    """Those that the deleted services and jobs used, and that nothing else uses."""
    if not (names := _shared_names(deleted)):
        return
    names -= _shared_names(await client.list(Service, namespace=namespace))
    names -= _shared_names(await client.list(Job, namespace=namespace))
    specs = {v.metadata.name: v.spec for v in await client.list(Volume, namespace=namespace)}
    if kept := {key: s.node for key, s in specs.items() if s.shared and s.name in names}:
        volumes = _with_nodes(kept)
        say(f"{label}: Shared volumes kept, with their data: {volumes}; {_release(namespace)}.")


def _shared_names(users: Iterable[Service | Job]) -> set[str]:
    return {name for each in users for name in each.spec.task.shared_volume_names}


def _release(namespace: str | None) -> str:
    flag = "" if namespace == DEFAULT_NAMESPACE else f" -n {namespace}"
    return f"`covey delete volume NAME{flag}` releases one"


async def say_volumes_stranded(client: Client, node: str) -> None:
    """For a node that was deleted."""
    if volumes := await client.list(Volume, node=node):
        names = [service_label(each.metadata.namespace, each.metadata.name) for each in volumes]
        say(
            f"{node}: Volumes kept. Their replicas wait for a node of this name: {some_of(names)}. "
            "The data is in `volumes` in the agent's directory; save it before you delete that."
        )


def _with_nodes(volumes: Mapping[str, str]) -> str:
    return some_of([f"{name} on {node}" for name, node in volumes.items()])


def is_pinned(task: Task) -> bool:
    """Whether a drain has yet to stop it, and cannot move it away from its volumes."""
    return bool(task.placement and task.placement.volumes) and task.wanted and not task.staged


async def say_pinned_tasks(client: Client, node: str) -> None:
    """For before a drain: the tasks that it will stop, and that nothing can replace."""
    tasks = await client.list(Task, node=node, finished=False)
    if pinned := list(filter(is_pinned, tasks)):
        say(
            f"{node}: these tasks have their volumes here, so they will stop and cannot move. "
            f"They start again after `covey node uncordon {node}`."
        )
    for task in pinned:
        say(f"  {service_label(task.metadata.namespace, task.metadata.name)}")
