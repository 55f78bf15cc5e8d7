"""Turning a task's template into what runs: its command, environment and directory."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..schemas.manifest import TaskTemplate
from ..schemas.protocol import Assignment
from ..schemas.templates import port_variable, render
from .driver import Launch


@dataclass(frozen=True, slots=True, kw_only=True)
class Site:
    """Where this node's tasks run."""

    node: str
    address: str
    region: str
    task_directories: Path


def prepare(site: Site, assignment: Assignment, template: TaskTemplate, *, leased: bool) -> Launch:
    values = _values(site, assignment)
    directory = site.task_directories / assignment.uid
    env = {name: render(value, values) for name, value in template.env.items()}
    env |= {port_variable(name): str(port) for name, port in assignment.ports.items()}
    env |= {
        "COVEY_SERVICE": assignment.service,
        "COVEY_TASK": assignment.name,
        "COVEY_SLOT": values["Task.Slot"],
        "COVEY_EPOCH": values["Task.Epoch"],
        "COVEY_NODE": site.node,
        "COVEY_REGION": site.region,
        "COVEY_TASK_DIR": str(directory),
    }
    return Launch(
        uid=assignment.uid,
        command=render_command(site, assignment, template.command),
        env=env,
        directory=directory,
        stop=template.stop,
        leased=leased,
    )


def render_command(site: Site, assignment: Assignment, command: Iterable[str]) -> tuple[str, ...]:
    values = _values(site, assignment)
    return tuple(render(word, values) for word in command)


def _values(site: Site, assignment: Assignment) -> dict[str, str]:
    return {
        "Service.Name": assignment.service,
        "Task.Name": assignment.name,
        "Task.Slot": "" if assignment.slot is None else str(assignment.slot),
        "Task.Epoch": str(assignment.epoch),
        "Node.Name": site.node,
        "Node.Address": site.address,
        "Region.Name": site.region,
    } | {f"Ports.{name}": str(port) for name, port in assignment.ports.items()}
