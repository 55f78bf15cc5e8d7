"""Networks, which decide who may connect to whom."""

from collections import defaultdict

from covey.compose.convert.context import Context, Workload, hosts_in
from covey.compose.convert.names import normalised
from covey.compose.convert.setting import Setting

_DEFAULT_BRIDGE = ""
"""Stands for Docker's own bridge network. No network of a file has this name."""
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_RESTRICTING_OPTIONS = {
    "com.docker.network.bridge.host_binding_ipv4": "give each port its address instead",
    "com.docker.network.bridge.enable_icc": "give the services separate networks instead",
}


def add_networks(context: Context) -> None:
    networks = {key: _networks_of(context, each) for key, each in context.tasks.items()}
    members = defaultdict[str, set[str]](set)
    for key, names in networks.items():
        for name in names:
            members[name].add(context.workloads[key].name)
    everyone, staying = set[str]().union(*members.values()), context.choices.staying
    for name in members.keys() - {_DEFAULT_BRIDGE}:
        _check_network(context, context.root["networks"][name])

    def clients_of(key: str, name: str) -> set[str]:
        # With no network it is on the host's, and its ports are open on its node.
        peers = set[str]().union(*(members[each] for each in networks[key])) or everyone
        return peers | {member for member in staying if name in staying[member]}

    clients = {k: clients_of(k, each.name) for k, each in context.tasks.items() if not each.is_job}
    # Off the mesh, one open service among closed ones would join two networks for each of them.
    whole = everyone | staying.keys()
    flat = context.owns_namespace and all(each == whole for each in clients.values())
    for key, workload in context.tasks.items():
        at = workload.service["networks"]
        if key in clients and not flat:
            allowed = sorted(clients[key] - {workload.name})
            workload.draft.put("task.network.allowFrom", at.holding(allowed))
        joined = {_shared_name(context, name) for name in networks[key]}
        workload.draft.put_if("task.network.join", at.holding(sorted(filter(None, joined))))


def on_host_network(context: Context, service: Setting) -> bool:
    """Swarm has no `network_mode`. There, a service joins the external network `host`."""
    service = context.root["services"][context.mains.get(service.key, service.key)]
    declared = (context.root["networks"][each.key] for each in service["networks"].members())
    return service["network_mode"].text == "host" or any(
        each["external"] and (each["name"].text or each.key) == "host" for each in declared
    )


def _networks_of(context: Context, workload: Workload) -> list[str]:
    """Empty on the host's network."""
    service, mode = workload.service, workload.service["network_mode"]
    if on_host_network(context, service):
        workload.draft.put("task.network.mode", (mode or service["networks"]).holding("host"))
        return []
    if mode.text in ("bridge", "default"):
        return [_DEFAULT_BRIDGE]
    if mode.text.startswith("container:"):
        context.findings.refuse(
            mode, "that container is not in this stack; add its service, and write service:NAME"
        )
    elif mode.text == "none":
        context.findings.refuse(
            mode, "every task has a network; leave this out, and give it a network of its own"
        )
    elif mode and not mode.text.startswith("service:"):  # The loader reports an unknown one.
        context.findings.refuse(mode, "must be host or bridge; or list the network under networks")
    attachments = service["networks"].members()
    if attachments and all(context.root["networks"][each.key]["internal"] for each in attachments):
        _check_isolated(context, service)
    for attachment in attachments:
        for address in (attachment["ipv4_address"], attachment["ipv6_address"]):
            if address and context.mentions(address.text):
                context.findings.refuse(
                    address,
                    f"a task cannot have a fixed address; write {workload.name} wherever the "
                    f"files have {address.text}, and leave this out",
                )
            elif address:
                context.findings.ignore(address, "Covey gives out addresses; connect by name")
    return [each.key for each in attachments] or ["default"]


def _check_isolated(context: Context, service: Setting) -> None:
    """Under Compose, a service whose networks are all internal reaches only their members."""
    for port in service["ports"]:
        if not port["host_ip"].text.startswith(("127.", "::1")):
            context.findings.refuse(
                port,
                "Compose opens no port of a service whose networks are all internal, and Covey "
                "would; remove the port, or add a network that is not internal",
            )
    variables = service["environment"].members()
    proxies = (each.text for each in variables if each.key.lower() in _PROXY_VARIABLES)
    peers = context.workloads.keys() | context.containers.keys()
    if any(peers & hosts_in(each) for each in proxies):
        context.findings.refuse(
            service["networks"],
            "its internal networks make it go through a proxy, and Covey would let it connect out "
            "directly; if that is safe, add a network that is not internal",
        )
    else:
        context.findings.note(
            service["networks"],
            "its networks are internal, but Covey does not keep it from connecting out",
        )


def _shared_name(context: Context, key: str) -> str | None:
    """The name by which other stacks can join the network."""
    network = context.root["networks"][key]
    if network["name"] or network["external"]:
        return normalised(network["name"].text or key)
    return normalised(f"{context.choices.stack}-{key}") if network["attachable"] else None


def _check_network(context: Context, network: Setting) -> None:
    for option in network["driver_opts"].members():
        if advice := _RESTRICTING_OPTIONS.get(option.key):
            context.findings.refuse(option, f"Covey's network has no such option; {advice}")
        elif option.key != "encrypted":
            context.findings.ignore(option, "Covey's network has its own settings")
