"""Turns a task's template into what runs: each program's command, environment and files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from covey.agent.drivers.base import CONTAINER_TASK_DIR, Launch, Mount, Published, Size, Unstartable
from covey.agent.network.base import Attachment, NetworkSetup
from covey.agent.tasks.content import secrets_and_configs
from covey.agent.tasks.task_record import ProgramName, TaskConfig, program_uid
from covey.schemas.manifest.models.check import Check
from covey.schemas.manifest.models.program import Program
from covey.schemas.manifest.models.task import TaskTemplate
from covey.schemas.manifest.templates import (
    fit_hostname,
    port_variable,
    render,
    render_hostname,
    task_values,
    volume_variable,
)
from covey.schemas.objects.network import Backend
from covey.schemas.objects.run import Interactive
from covey.schemas.objects.secrets import SecretValues, secret_key, spoken
from covey.schemas.protocol import Assignment

_LARGEST_VARIABLE = 128 * 1024 - 2
"""Linux's bound on a name and its value together."""
_LOOPBACK = "127.0.0.1"


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeContext:
    """What a task's launch needs to know about its node."""

    name: str
    address: str
    region: str
    task_directories: Path
    outbound: str | None = None
    """The address from which the node reaches NATS."""
    loopback_only: bool = False
    """No port is published beyond loopback, as under `covey dev`."""


def prepare(
    node: NodeContext,
    config: TaskConfig,
    name: ProgramName,
    secrets: SecretValues,
    mounts: Sequence[Mount],
    backend: Backend | None = None,
    setup: NetworkSetup | None = None,
) -> Launch:
    assignment, template = config.assignment, config.template
    program, bridged = template.programs[name], template.network_mode == "bridge"
    directory, is_sidecar = node.task_directories / assignment.uid, name in template.sidecars
    if program.entrypoint:
        program = replace(program, entrypoint=render_command(node, config, program.entrypoint))
    if program.image:
        earlier = _volumes_before(config, name)
        mounts = [
            replace(
                each,
                target=_inside(program, directory, each.target),
                first=not each.shared and each.source.name not in earlier,
            )
            for each in mounts
        ]
    console = None if name else interactive(config)
    return Launch(
        uid=program_uid(assignment.uid, name),
        name=f"{assignment.name}-{name}" if name else assignment.name,
        namespace=assignment.namespace,
        hostname=hostname(node, config),
        labels=_labels(node, config, name),
        command=render_command(node, config, program.command),
        env=_environment(node, config, program, secrets),
        directory=directory,
        stop=template.stop,
        leased=config.lease is not None,
        program=program,
        mounts=tuple(mounts),
        network=template.network_mode,
        sysctls=template.sysctls or {},
        ports=() if name else tuple(published_ports(node, config, backend).values()),
        setup=setup,
        beside=assignment.uid if bridged and is_sidecar else None,
        registry_login=secrets[secret_key(program.pull_secret)] if program.pull_secret else None,
        interactive=console is not None,
        terminal=Size(console.rows, console.columns) if console and console.tty else None,
    )


def interactive(config: TaskConfig | None) -> Interactive | None:
    """How a client is to attach to the task's main program, if one is."""
    return config.assignment.ticket.interactive if config and config.assignment.ticket else None


def wanted_on_node(assignment: Assignment, template: TaskTemplate, backend: Backend) -> set[str]:
    """The ports that are on the node for an endpoint, or for the Engine back end to publish."""
    published = template.published.values() if backend is Backend.ENGINE else ()
    return {*(assignment.exposed or ()), *published}


def published_ports(
    node: NodeContext, config: TaskConfig, backend: Backend | None
) -> dict[str, Published]:
    """Return, by name, the ports of the node that a container takes when it starts.

    A task on the host's network has none, and binds its own.
    """
    assignment, template = config.assignment, config.template
    if template.network_mode == "host":
        return {}
    on_node = template.ports
    if backend and not node.loopback_only:
        on_node = template.ports_on_node(wanted_on_node(assignment, template, backend))
    inner, published = listening_ports(config), dict[str, Published]()
    for name, number in assignment.ports.items():
        port, private = template.ports[name], name not in on_node
        chosen = port.chosen_address(loopback_only=node.loopback_only)
        if not (private and backend is Backend.MESH):
            published[name] = Published(
                host=number,
                container=inner[name],
                protocol=port.protocol,
                address=_LOOPBACK if private else chosen or node.address,
                chosen=chosen is not None,
                outbound=node.outbound,
                private=private,
            )
    return published


def check_address(
    node: NodeContext, config: TaskConfig, check: Check, attachment: Attachment | None = None
) -> str:
    """Where an HTTP or TCP check connects."""
    if attachment and attachment.address:
        return attachment.address
    ports = config.template.ports
    name = check.port or next(iter(ports), "")
    if name not in ports:
        return node.address
    bound = published_ports(node, config, attachment.backend).get(name) if attachment else None
    if bound and bound.private:
        return bound.address
    return ports[name].reachable_address(node.address, loopback_only=node.loopback_only)


def listening_ports(config: TaskConfig) -> dict[str, int]:
    """The task's ports as its programs see them."""
    return config.template.listening_ports(config.assignment.ports)


def render_command(
    node: NodeContext, config: TaskConfig, command: Iterable[str]
) -> tuple[str, ...]:
    values = _values(node, config)
    return tuple(render(word, values) for word in command)


def _volumes_before(config: TaskConfig, name: ProgramName) -> set[str]:
    """Return the directory names of the volumes that earlier programs may still be using."""
    template, holds = config.template, config.assignment.volumes
    programs = template.programs
    earlier = list(programs.values())[len(template.init) : list(programs).index(name)]
    names = (use.name for program in earlier for use in program.volumes)
    return {holds[name].uid for name in names if name in holds}


def hostname(node: NodeContext, config: TaskConfig) -> str | None:
    """Return a container's host name. On the host's network it keeps the machine's by default."""
    assignment, template = config.assignment, config.template
    if template.hostname:
        return render_hostname(template.hostname, _values(node, config))
    if template.network_mode == "host":
        return None
    slot = assignment.slot  # A run's has the run's name, since `db-1` must lead to the real one.
    return fit_hostname(node.name if slot is None else f"{assignment.service}-{slot}")


def _service(assignment: Assignment) -> str:
    """The name of the service or job that the task acts for."""
    return assignment.ticket.attempt.job if assignment.ticket else assignment.service


def _labels(node: NodeContext, config: TaskConfig, name: ProgramName) -> dict[str, str]:
    assignment = config.assignment
    labels = {
        "region": node.region,
        "node": node.name,
        "namespace": assignment.namespace,
        "service": _service(assignment),
        "run": assignment.service if assignment.ticket else None,
        "slot": assignment.slot,
        "task": assignment.name,
        "version": assignment.version,
        "init" if name in config.template.init_steps else "sidecar": name,
    }
    return {f"covey.{name}": str(value) for name, value in labels.items() if value is not None}


def _environment(
    node: NodeContext, config: TaskConfig, program: Program, secrets: SecretValues
) -> dict[str, str]:
    assignment, values = config.assignment, _values(node, config)
    directory = node.task_directories / assignment.uid
    env = {"COVEY_NAMESPACE": assignment.namespace}  # The manifest may set it otherwise.
    env |= {name: render(value, values) for name, value in program.env.items()}
    for key, use in secrets_and_configs(program):
        if use.env:
            env[use.env] = _as_variable(use.env, key, secrets[key])
    env |= {port_variable(name): str(port) for name, port in listening_ports(config).items()}
    if config.template.network_mode == "bridge":
        for name, port in assignment.ports.items():
            env[port_variable(name).replace("COVEY_", "COVEY_HOST_", 1)] = str(port)
    for volume in program.volumes:
        if volume.name:
            env[volume_variable(volume.name)] = _inside(program, directory, volume.path)
    if ticket := assignment.ticket:
        env["COVEY_RUN"], env["COVEY_JOB"] = assignment.service, ticket.attempt.job
        env["COVEY_ATTEMPT"] = str(ticket.attempt.starts + 1)
    return env | {
        "COVEY_SERVICE": _service(assignment),
        "COVEY_TASK": assignment.name,
        "COVEY_SLOT": values["Task.Slot"],
        "COVEY_EPOCH": values["Task.Epoch"],
        "COVEY_NODE": node.name,
        "COVEY_REGION": node.region,
        "COVEY_TASK_DIR": CONTAINER_TASK_DIR if program.image else str(directory),
    }


def _inside(program: Program, directory: Path, target: str) -> str:
    """A mount's path as the program sees it."""
    if program.image:
        return str(PurePosixPath(CONTAINER_TASK_DIR, target))
    return str(directory / target.lstrip("/"))


def _as_variable(name: str, key: str, value: bytes) -> str:
    if b"\0" in value:
        problem = "holds a NUL byte"
    elif len(name) + len(value) > _LARGEST_VARIABLE:
        problem = "is over 128 KiB"
    else:
        try:
            return value.decode()
        except UnicodeDecodeError:
            problem = "is not UTF-8 text"
    what = spoken(key)
    raise Unstartable(f"{what} {problem}, so it cannot be the variable {name}; give it as a file")


def _values(node: NodeContext, config: TaskConfig) -> dict[str, str]:
    assignment = config.assignment
    return task_values(
        service=_service(assignment),
        namespace=assignment.namespace,
        task=assignment.name,
        slot=assignment.slot,
        epoch=assignment.epoch,
        node=node.name,
        address=node.address,
        region=node.region,
        ports=listening_ports(config),
    )
