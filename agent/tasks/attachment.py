"""A task's attachment to the network, worked out from its template and its assignment. No I/O."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from covey.agent.network.base import Attachment, HostPort, Lookups
from covey.agent.tasks.launch import NodeContext, hostname, listening_ports, published_ports
from covey.agent.tasks.task_record import TaskConfig
from covey.schemas.objects.metadata import SERVICE, object_key
from covey.schemas.objects.network import Backend, TaskNetwork


def connects_as(config: TaskConfig) -> str | None:
    """The key by which an `allowFrom` admits the task."""
    assignment = config.assignment
    if assignment.ticket:
        return object_key(assignment.namespace, assignment.ticket.attempt.job)
    return None if assignment.owner_kind else object_key(assignment.namespace, assignment.service)


def service_of(config: TaskConfig) -> str | None:
    """The service that the table must have before the task starts. The table has no jobs."""
    ticket = config.assignment.ticket
    for_a_job = ticket and not (ticket.owner and ticket.owner.kind == SERVICE)
    return None if for_a_job else connects_as(config)


def new_attachment(
    node: NodeContext, config: TaskConfig, backend: Backend, address: str | None
) -> Attachment:
    template = config.template
    return Attachment(
        uid=config.assignment.uid,
        backend=backend,
        namespace=config.assignment.namespace,
        service=connects_as(config),
        client_only=config.assignment.ticket is not None,
        hostname=hostname(node, config),
        host_network=template.network_mode == "host",
        address=address,
        networks=None if service_of(config) else template.network.joined,
        lookups=Lookups(
            extra_hosts=template.extra_hosts or {},
            servers=template.dns or (),
            search=template.dns_search or (),
            options=template.dns_options or (),
        ),
    )


def with_ports(
    attachment: Attachment,
    node: NodeContext,
    config: TaskConfig,
    wanted: Collection[str],
    node_addresses: Sequence[str],
) -> Attachment:
    """Return it with the ports that are on the node, of which `wanted` are so only for now."""
    template, listening = config.template, listening_ports(config)
    names = template.ports if node.loopback_only else template.ports_on_node(wanted)
    engine = attachment.backend is Backend.ENGINE
    bound = published_ports(node, config, attachment.backend) if engine else {}
    ports: list[HostPort] = []
    for name, number in config.assignment.ports.items():
        port = template.ports[name]
        chosen = port.chosen_address(loopback_only=node.loopback_only)
        private = bound[name].address if name in bound and bound[name].private else None
        ports += (
            HostPort(
                host=number,
                container=listening[name],
                protocol=port.protocol,
                address=address,
                via=private if private != address else None,
            )
            for address in ([chosen] if chosen else node_addresses)
            if name in names or (name in bound and not private)  # The Engine cannot unbind one.
        )
    return replace(attachment, ports=tuple(ports))


def reported(attachment: Attachment, config: TaskConfig) -> TaskNetwork:
    on_node = {(port.host, port.protocol) for port in attachment.ports}
    given, ports = config.assignment.ports, config.template.ports
    private = {
        port: number
        for port, number in listening_ports(config).items()
        if not attachment.host_network and (given[port], ports[port].protocol) not in on_node
    }
    return TaskNetwork(
        backend=attachment.backend, address=attachment.address, private=private or None
    )
