"""Turning a task's template into what runs: each program's command, environment and files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from ..schemas.abilities import Permission, permissions_needed
from ..schemas.contents import Contents, secret_key, spoken
from ..schemas.manifest import Program
from ..schemas.task import Cause
from ..schemas.templates import port_variable, render, volume_variable
from .driver import CONTAINER_TASK_DIR, Launch, Mount, Published, Unstartable
from .lifecycle import Part, Plan, program_uid
from .provisions import contents_used

_LARGEST_VARIABLE = 128 * 1024 - 2
"""Linux's bound on a name and its value together."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Site:
    """Where this node's tasks run."""

    node: str
    address: str
    region: str
    task_directories: Path
    allows: frozenset[Permission] = frozenset(Permission)


def require_allowed(site: Site, plan: Plan) -> None:
    if lacking := ",".join(sorted(permissions_needed(plan.template) - site.allows)):
        reason = f"{site.node} does not allow {lacking}; start its agent with --allow {lacking}"
        raise Unstartable(reason, Cause.PERMISSION)


def prepare(
    site: Site, plan: Plan, part: Part, contents: Contents, mounts: Sequence[Mount]
) -> Launch:
    assignment, template = plan.assignment, plan.template
    program, bridged = template.programs[part], template.network_mode == "bridge"
    directory = site.task_directories / assignment.uid
    if program.entrypoint:
        program = replace(program, entrypoint=render_command(site, plan, program.entrypoint))
    if program.image:
        mounts = [replace(each, target=_inside(program, directory, each.target)) for each in mounts]
    inner = listening_ports(plan)
    published = (
        Published(host=port, container=inner[name], protocol=template.ports[name].protocol)
        for name, port in assignment.ports.items()
    )
    return Launch(
        uid=program_uid(assignment.uid, part),
        name=f"{assignment.name}-{part}" if part else assignment.name,
        command=render_command(site, plan, program.command),
        env=_environment(site, plan, program, contents),
        directory=directory,
        stop=template.stop,
        leased=plan.lease is not None,
        program=program,
        mounts=tuple(mounts),
        network=template.network_mode,
        ports=tuple(published) if bridged and not part else (),
        beside=assignment.uid if bridged and part else None,
        registry_login=contents[secret_key(program.pull_secret)] if program.pull_secret else None,
    )


def listening_ports(plan: Plan) -> dict[str, int]:
    """The task's ports as its programs see them."""
    ports, given = plan.template.ports, plan.assignment.ports
    if plan.template.network_mode == "host":
        return given
    return {name: ports[name].container or port for name, port in given.items()}


def render_command(site: Site, plan: Plan, command: Iterable[str]) -> tuple[str, ...]:
    values = _values(site, plan)
    return tuple(render(word, values) for word in command)


def _environment(site: Site, plan: Plan, program: Program, contents: Contents) -> dict[str, str]:
    assignment, values = plan.assignment, _values(site, plan)
    directory = site.task_directories / assignment.uid
    env = {name: render(value, values) for name, value in program.env.items()}
    for key, use in contents_used(program):
        if use.env:
            env[use.env] = _as_variable(use.env, key, contents[key])
    env |= {port_variable(name): str(port) for name, port in listening_ports(plan).items()}
    if plan.template.network_mode == "bridge":
        env |= {_host_port_variable(name): str(port) for name, port in assignment.ports.items()}
    for volume in program.volumes:
        if volume.name:
            env[volume_variable(volume.name)] = _inside(program, directory, volume.path)
    return env | {
        "COVEY_SERVICE": assignment.service,
        "COVEY_TASK": assignment.name,
        "COVEY_SLOT": values["Task.Slot"],
        "COVEY_EPOCH": values["Task.Epoch"],
        "COVEY_NODE": site.node,
        "COVEY_REGION": site.region,
        "COVEY_TASK_DIR": CONTAINER_TASK_DIR if program.image else str(directory),
    }


def _host_port_variable(name: str) -> str:
    return port_variable(name).replace("COVEY_", "COVEY_HOST_", 1)


def _inside(program: Program, directory: Path, target: str) -> str:
    """A mount's path as the program sees it."""
    if program.image:
        return str(PurePosixPath(CONTAINER_TASK_DIR, target))
    return str(directory / target.lstrip("/"))


def _as_variable(name: str, key: str, value: bytes) -> str:
    if b"\0" in value:
        flaw = "holds a NUL byte"
    elif len(name) + len(value) > _LARGEST_VARIABLE:
        flaw = "is over 128 KiB"
    else:
        try:
            return value.decode()
        except UnicodeDecodeError:
            flaw = "is not UTF-8 text"
    what = spoken(key)
    raise Unstartable(f"{what} {flaw}, so it cannot be the variable {name}; give it as a file")


def _values(site: Site, plan: Plan) -> dict[str, str]:
    assignment = plan.assignment
    return {
        "Service.Name": assignment.service,
        "Task.Name": assignment.name,
        "Task.Slot": "" if assignment.slot is None else str(assignment.slot),
        "Task.Epoch": str(assignment.epoch),
        "Node.Name": site.node,
        "Node.Address": site.address,
        "Region.Name": site.region,
    } | {f"Ports.{name}": str(port) for name, port in listening_ports(plan).items()}
