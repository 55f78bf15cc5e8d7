"""What `covey describe` says of the network: names, addresses, and who may connect."""

from collections.abc import Sequence
from contextlib import suppress

from covey.agent.network.names import full_name
from covey.cli.output.text import counted, some_of
from covey.client import Client, Forbidden, NotFound
from covey.schemas import Node, NodeSubnet, Service, ServiceAddress, Task, TaskState
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.objects.network import Backend

Facts = dict[str, object]


async def service_network(
    client: Client, service: Service, tasks: Sequence[Task], nodes: Sequence[Node]
) -> Facts:
    name, namespace = service.metadata.name, service.metadata.namespace or DEFAULT_NAMESPACE
    template, address = service.spec.task, None
    if any(node.on_mesh for node in nodes):  # The Engine back end has no use for it.
        with suppress(NotFound):
            address = (await client.get(ServiceAddress, name, namespace=namespace)).spec.address
    names = (name, *template.network.aliases, full_name(name, namespace))
    return {
        "Names": ", ".join(names),
        "Address": address,
        "Published": ", ".join(f"{port} to {to}" for port, to in template.published.items()),
        "Allowed from": ", ".join(["its own tasks", *await _clients(client, service, namespace)]),
        "Not joined": _not_joined(service, tasks, nodes),
    }


async def _clients(client: Client, service: Service, namespace: str) -> list[str]:
    """An entry that matches no service is marked, if the token can tell."""
    network = service.spec.task.network
    entries, unmatched = network.allowed(namespace), set[str]()
    for other in {entry.partition("/")[0] for entry in entries} if network.allow_from else ():
        with suppress(Forbidden):
            known = {each.metadata.key for each in await client.list(Service, namespace=other)}
            known |= {f"{other}/*"} if known else set()
            unmatched |= {entry for entry in entries if entry.startswith(f"{other}/")} - known
    return [f"{entry} (matches no service)" if entry in unmatched else entry for entry in entries]


def _has_not_joined(task: Task) -> bool:
    return task.status.state is TaskState.RUNNING and task.status.network is None


def _restart_command(task: Task) -> str:
    namespace = task.metadata.namespace
    flag = "" if namespace == DEFAULT_NAMESPACE else f" -n {namespace}"
    return f"`covey rollout restart {task.spec.service}{flag}`"


def _not_joined(service: Service, tasks: Sequence[Task], nodes: Sequence[Node]) -> str | None:
    own = (task for task in tasks if task.metadata.owner_uid == service.metadata.uid)
    outside = [task for task in own if task.wanted and _has_not_joined(task)]
    if not outside:
        return None
    hosts = {task.node for task in outside}
    old = [n.metadata.name for n in nodes if n.metadata.name in hosts and not n.status.network]
    upgrade = f"upgrade the agent of {some_of(old)}, and then " if old else ""
    names = some_of([task.metadata.name for task in outside])
    return (
        f"{counted(len(outside), 'task')} from an earlier release, outside the network: {names}; "
        f"to have them join, {upgrade}run {_restart_command(outside[0])}"
    )


def task_network(task: Task) -> Facts:
    network = task.status.network
    if _has_not_joined(task):
        advice = f"it joins when it is replaced, as by {_restart_command(task)}"
        return {"Network": f"not joined, since an earlier release started it; {advice}"}
    if network is None or task.finished:
        return {}
    private = (f"{name}={port}" for name, port in sorted((network.private or {}).items()))
    return {"Private ports": ",".join(private), "Network": network.backend, "IP": network.address}


async def node_network(client: Client, node: Node) -> Facts:
    network, subnet = node.status.network, None
    if network is None:
        return {"Network": "none, until its agent is upgraded"}
    if network.backend is Backend.MESH:
        with suppress(NotFound):
            subnet = (await client.get(NodeSubnet, node.metadata.name)).spec.subnet
    return {
        "Network": f"{network.backend}: {network.problem}" if network.problem else network.backend,
        "Subnet": subnet,
        "WireGuard": network.wireguard,
        "MTU": network.mtu,
        "Cannot reach": some_of(network.unreachable),
        "Network faults": " ".join(network.faults),
        "Network warnings": " ".join(network.warnings),
    }
