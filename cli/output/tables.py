"""Tables of objects. A kind has the registry's columns, unless its rows are computed here."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from shlex import join
from typing import Any, cast

from covey.cli.output.deployments import canaries
from covey.cli.output.job_rows import job_row, run_row
from covey.cli.output.stacks import stack_row
from covey.cli.output.tasks import template_columns
from covey.cli.output.text import Row, age, cut, pairs, table
from covey.client import Client
from covey.schemas import Deployment, Job, Node, Run, Service, Stack, Task, TaskState, Volume
from covey.schemas.api.endpoints import Endpoints
from covey.schemas.base import to_data
from covey.schemas.manifest.models.network import Port
from covey.schemas.objects.kind_info import Column
from covey.schemas.objects.kinds import RESOURCES, Kind, Stored
from covey.schemas.objects.node import NodeStatus
from covey.schemas.objects.region import Region
from covey.schemas.objects.task import Placement
from covey.schemas.units import describe_size


class TableContext:
    """What a row needs from other objects: a task's host, and what is reserved on a node."""

    def __init__(self, nodes: Iterable[Node] = (), tasks: Iterable[Task] = ()) -> None:
        self._hosts = {node.metadata.name: node.status for node in nodes}
        self._holders: dict[str, list[Task]] = {}
        for task in tasks:
            if task.node and not task.finished:
                self._holders.setdefault(task.node, []).append(task)

    def knows_host(self, task: Task) -> bool:
        return task.node is None or task.node in self._hosts

    def addresses(self, task: Task) -> dict[str, str]:
        """HOST:PORT by the name of each port that is on the node, while the task holds them."""
        if not task.placement or task.finished or task.staged:
            return {}
        placement = task.placement
        node = self._hosts.get(placement.node) or NodeStatus(address=placement.node)
        network = task.status.network
        joins = placement.network == "bridge" and node.network and not node.best_effort
        if joins and not network and task.status.state is not TaskState.RUNNING:
            return {}  # Its node has yet to say which are private.
        private = (network and network.private) or ()

        def host(name: str) -> str:
            port = Port(address=(placement.addresses or {}).get(name))
            address = port.reachable_address(node.address, loopback_only=node.best_effort)
            return f"[{address}]" if ":" in address else address

        ports = placement.ports.items()
        return {name: f"{host(name)}:{port}" for name, port in ports if name not in private}

    def holders(self, node: Node) -> list[Task]:
        return self._holders.get(node.metadata.name, [])

    def reserved(self, node: Node) -> dict[str, str]:
        """Each resource as reserved/capacity."""
        # A task and the one that is staged behind it never run at once, so the larger counts.
        pairs: dict[str, list[Placement]] = {}
        for task in self.holders(node):
            if task.placement:
                pairs.setdefault(task.spec.replaces or task.metadata.uid, []).append(task.placement)
        cpu, memory, disk = (
            sum(max(getattr(each, resource) for each in pair) for pair in pairs.values())
            for resource in ("cpu", "memory", "disk")
        )
        capacity = node.status.capacity
        return {
            "cpu": f"{round(cpu, 3):g}/{capacity.cpu:g}",
            "memory": f"{_size(memory)}/{_size(capacity.memory)}",
            "disk": f"{_size(disk)}/{_size(capacity.disk)}",
        }


def object_table(
    objects: Sequence[Stored],
    context: TableContext,
    *,
    wide: bool = False,
    namespaces: bool = False,
) -> str:
    """Of one kind, and at least one."""
    rows = object_rows(objects, context, wide=wide, namespaces=namespaces)
    return table(list(rows[0]), (list(row.values()) for row in rows))


def object_rows(
    objects: Sequence[Stored], context: TableContext, *, wide: bool, namespaces: bool
) -> list[Row]:
    rows: list[Row] = []
    for obj in sorted(objects, key=table_order):
        scope: Row = {"NAMESPACE": obj.metadata.namespace} if namespaces else {}
        rows.append(scope | {"NAME": obj.metadata.name} | _row(obj, context, wide))
    return rows


async def table_context(client: Client, kind: Kind) -> TableContext:
    if kind is Task:
        return TableContext(nodes=await client.list(Node))
    if kind is Node:
        return TableContext(tasks=await client.list(Task, finished=False))
    return TableContext()


def endpoints_table(endpoints: Sequence[Endpoints], *, namespaces: bool) -> str:
    """Of at least one."""
    rows: list[Row] = []
    for each in endpoints:
        scope: Row = {"NAMESPACE": each.metadata.namespace} if namespaces else {}
        addresses = ",".join(address.authority for address in each.addresses)
        named: Row = {"NAME": each.metadata.name, "SERVICE": each.service}
        rows.append(scope | named | {"ADDRESSES": addresses, "TAGS": ",".join(each.tags)})
    return table(list(rows[0]), (list(row.values()) for row in rows))


def task_state(task: Task) -> str:
    if task.finished:
        return task.status.state
    if task.status.lost:
        return "lost"
    if task.staged and task.placement:
        return "prepared" if task.status.prepared else "preparing"
    return task.status.state


def readiness(task: Task) -> str | None:
    """A run's task takes no traffic, so it is neither."""
    return None if task.spec.attempt else "yes" if task.serving else "no"


def staging(task: Task) -> str | None:
    """What a staged task is waiting for, in a sentence."""
    if not task.staged or task.finished:
        return None
    if task.status.prepared:
        return "it starts once the task that it replaces has stopped"
    return "the task that it replaces keeps running until this one is placed and prepared"


def restart_count(task: Task) -> int:
    if attempt := task.spec.attempt:
        return attempt.starts
    return task.spec.restarts.attempts if task.spec.restarts else 0


def node_state(node: Node) -> str:
    return ",".join([node.status.state, *(each.type for each in node.status.conditions)])


def _desired(task: Task) -> str:
    if task.staged:
        return "staged"
    return f"{task.spec.desired}{',surge' if task.spec.surge and task.wanted else ''}"


def _size(size: int) -> str:
    return describe_size(size).removesuffix(" bytes")


def table_order(obj: Stored) -> tuple[str, str, int, str, int]:
    namespace = obj.metadata.namespace or ""
    match obj:
        case Task(spec=spec):
            return namespace, spec.service, spec.slot or 0, spec.node or "", spec.epoch
        case Deployment():
            began = obj.metadata.created_at
            return namespace, obj.spec.service, 0, str(began), obj.metadata.generation or 0
        case Run():
            return "", f"{obj.spec.due.astimezone(UTC):%Y%m%d%H%M%S%f}", 0, obj.metadata.key, 0
        case Volume(spec=spec):
            return namespace, spec.service, spec.slot or 0, obj.metadata.name, 0
        case _:
            return namespace, obj.metadata.name, 0, "", 0


def _row(obj: Stored, context: TableContext, wide: bool) -> Row:
    """The last column is the one that may hold spaces."""
    match obj:
        case Service():
            usual, extra, last = _service(obj)
        case Task():
            usual, extra, last = _task(obj, context)
        case Node():
            usual, extra, last = _node(obj, context)
        case Region():
            usual, extra, last = _region(obj)
        case Deployment():
            usual, extra, last = _deployment(obj)
        case Job():
            usual, extra, last = job_row(obj)
        case Run():
            usual, extra, last = run_row(obj)
        case Stack():
            usual, extra, last = stack_row(obj)
        case _:
            usual, extra, last = _declared(obj)
            if isinstance(obj, Volume):
                extra["DIRECTORY"] = volume_directory(obj)
    return usual | {"AGE": age(obj.metadata.created_at)} | (extra if wide else {}) | last


def _service(service: Service) -> tuple[Row, Row, Row]:
    status = service.status
    usual: Row = {
        "MODE": service.spec.mode,
        "HEALTH": status.health,
        "READY": f"{status.ready}/{status.desired}",
        "UP-TO-DATE": status.up_to_date,
        "VERSION": service.rollout.version,
        "RESTARTS": status.restarts,
        "PUBLISHED": ",".join(service.spec.task.published),
    }
    extra: Row = {
        "LABELS": pairs(service.metadata.labels),
        **template_columns(service.spec.task),
        "COMMAND": cut(join(service.spec.task.command)),
    }
    return usual, extra, {"REASON": status.reason}


def _task(task: Task, context: TableContext) -> tuple[Row, Row, Row]:
    usual: Row = {
        "SLOT": task.spec.slot,
        "VERSION": task.spec.version,
        "DESIRED": _desired(task),
        "STATE": task_state(task),
        "READY": readiness(task),
        "NODE": task.node or task.spec.node,
        "ADDRESS": ",".join(context.addresses(task).values()),
    }
    extra: Row = {
        "EPOCH": task.spec.epoch,
        "PID": task.status.pid,
        "EXIT": task.status.exit_code,
        "RESTARTS": restart_count(task),
        "IP": task.status.network.address if task.status.network and not task.finished else None,
    }
    reason = task.status.reason or task.spec.retired_because or staging(task)
    return usual, extra, {"REASON": reason}


def _node(node: Node, context: TableContext) -> tuple[Row, Row, Row]:
    status, reserved = node.status, context.reserved(node)
    usual: Row = {
        "STATE": node_state(node),
        "AVAILABILITY": node.spec.availability,
        "ADDRESS": status.address,
        "TASKS": len(context.holders(node)),
        "CPU": reserved["cpu"],
        "MEMORY": reserved["memory"],
    }
    extra: Row = {
        "DISK": reserved["disk"],
        "PLATFORM": f"{status.os}/{status.arch}",
        "DRIVERS": ",".join(status.drivers),
        "ALLOWS": ",".join(status.allows),
        "PROCESS-LIMITS": "yes" if status.enforces_limits else "no",
        "NETWORK": status.network and status.network.backend,
        "SUBNET": status.network and status.network.subnet,
    }
    return usual, extra, {"LABELS": pairs(node.metadata.labels)}


def _deployment(deployment: Deployment) -> tuple[Row, Row, Row]:
    spec, status = deployment.spec, deployment.status
    usual: Row = {
        "SERVICE": spec.service,
        "VERSION": spec.version,
        "STATE": f"{status.state}{',paused' if spec.paused and not status.state.finished else ''}",
        "CANARIES": f"{spec.canaries},{canaries(deployment)}" if spec.canaries else None,
        "ROLLBACK-TO": spec.rollback_to,
        "REGIONS": region_states(deployment),
    }
    extra: Row = {"LAST-GOOD": spec.last_good, "HOOK": spec.hook, "FAILED-TASK": status.failed_task}
    return usual, extra, {"REASON": status.reason}


def region_states(deployment: Deployment) -> str:
    """In the rollout's order."""
    return ",".join(f"{region.name}={region.state}" for region in deployment.status.regions)


def _region(region: Region) -> tuple[Row, Row, Row]:
    contact = region.status
    usual: Row = {
        "STATE": "reachable" if contact.reachable else "unreachable",
        "LAST-HEARD": None if contact.reachable else age(contact.last_heard) or "never",
        "ADDRESS": region.spec.address,
    }
    extra: Row = {"PUBLIC-KEY": region.spec.public_key}
    return usual, extra, {"REASON": None if contact.reachable else contact.reason}


def _declared(obj: Stored) -> tuple[Row, Row, Row]:
    """The columns that the registry gives the kind."""
    data, columns = to_data(obj), RESOURCES[type(obj)].columns
    usual: Row = {column.heading: _cell(data, column) for column in columns if not column.wide}
    return usual, {column.heading: _cell(data, column) for column in columns if column.wide}, {}


def _cell(data: Any, column: Column) -> str:
    for step in column.path.split("."):
        data = data.get(step) if data else None
    return age(datetime.fromisoformat(data)) if column.age and data else _text(data)


def _text(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case list():
            return ",".join(map(_text, cast("list[object]", value)))
        case dict():
            return pairs({k: _text(v) for k, v in cast("dict[str, object]", value).items()})
        case _:
            return str(value)


def volume_directory(volume: Volume) -> str:
    """Under the directory of its node's agent."""
    return f"volumes/{volume.metadata.uid}"
