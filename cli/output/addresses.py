"""What `covey describe` says of the network: names, addresses, and who may connect."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from covey.agent.network.names import full_name
from covey.cli.output.shared_networks import join_notes, joined_with
from covey.cli.output.text import counted, service_label
from covey.client import Client, Forbidden, NotFound
from covey.schemas import (
    Job,
    JobManifest,
    Manifest,
    Node,
    NodeSubnet,
    Service,
    ServiceAddress,
    Task,
    TaskState,
)
from covey.schemas.errors import CoveyError, some_of
from covey.schemas.objects.kind_info import AnyManifest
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
    # Resolvers take a number for an address, and never ask for `localhost`.
    short = () if name.isdigit() or name == "localhost" else (name,)
    names = (*short, *template.network.aliases, full_name(name, namespace))
    return {
        "Names": ", ".join(names),
        "Address": address,
        "Published": ", ".join(f"{port} to {to}" for port, to in template.published.items()),
        "Allowed from": ", ".join(["its own tasks", *await _clients(client, service, namespace)]),
        "Joined with": await joined_with(client, service),
        "Not joined": _not_joined(service, tasks, nodes),
    }


async def _clients(client: Client, service: Service, namespace: str) -> list[str]:
    network = service.spec.task.network
    entries = network.allowed(namespace)
    unmatched = await _unmatched(client, entries if network.allow_from else ())
    return [f"{entry} (matches no service)" if entry in unmatched else entry for entry in entries]


async def _unmatched(
    client: Client, entries: Collection[str], coming: Collection[str] = ()
) -> set[str]:
    """Those that match no service or job, if the token can tell. `coming` has more such keys."""
    unmatched = set[str]()
    for namespace in {entry.partition("/")[0] for entry in set(entries).difference(coming)}:
        with suppress(Forbidden):
            stored: list[Service | Job] = [*await client.list(Service, namespace=namespace)]
            with suppress(NotFound):  # An API that awaits its upgrade has no jobs.
                stored += await client.list(Job, namespace=namespace)
            known = {*coming, *(each.metadata.key for each in stored)}
            known |= {f"{key.partition('/')[0]}/*" for key in known}
            unmatched |= {entry for entry in entries if entry.startswith(f"{namespace}/")} - known
    return unmatched


async def network_notes(client: Client, manifests: Sequence[AnyManifest]) -> list[str]:
    return [*await allow_from_notes(client, manifests), *await join_notes(client, manifests)]


async def allow_from_notes(client: Client, manifests: Sequence[AnyManifest]) -> list[str]:
    """A misspelt entry is valid, and would otherwise show only as a refused connection."""
    services = [each for each in manifests if isinstance(each, Manifest)]
    listed = {
        each.metadata.key: network.allowed(each.metadata.namespace or DEFAULT_NAMESPACE)
        for each in services
        if (network := each.spec.task.network).allow_from
    }
    unmatched = set[str]()
    with suppress(CoveyError):  # An apply has been stored by now, and must not seem to have failed.
        entries = {entry for each in listed.values() for entry in each}
        coming = [m.metadata.key for m in manifests if isinstance(m, Manifest | JobManifest)]
        unmatched = await _unmatched(client, entries, coming)
    return [
        f"{service_label(*key.split('/'))}: allowFrom lists {some_of(missing)}, "
        "and there is no such service yet"
        for key, entries in listed.items()
        if (missing := [entry for entry in entries if entry in unmatched])
    ]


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
