"""The parts that every description is made of."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from covey.cli.output.formats import as_yaml
from covey.cli.output.tables import TableContext, object_table
from covey.cli.output.text import age, clean, indented, local_time, pairs
from covey.schemas import Deployment, JobSpec, Run, ServiceSpec
from covey.schemas.base import adapter
from covey.schemas.objects.kinds import Stored


def fact_list(obj: Stored, facts: Mapping[str, object]) -> str:
    metadata = obj.metadata
    common = {
        "Name": metadata.name,
        "Namespace": metadata.namespace,
        "Labels": pairs(metadata.labels),
        "Created": when(metadata.created_at),
        "Begun by" if isinstance(obj, Deployment | Run) else "Changed by": metadata.changed_by,
    }
    known = {name: value for name, value in {**common, **facts}.items() if value not in (None, "")}
    width = max(map(len, known)) + 3
    return "\n".join(f"{name}:".ljust(width) + clean(str(value)) for name, value in known.items())


def section(title: str, text: str | None) -> str:
    return f"{title}:\n{indented(text)}" if text else ""


def spec_section(spec: ServiceSpec | JobSpec) -> str:
    data = adapter(type(spec)).dump_python(spec, mode="json", exclude_none=True)
    # A task's defaults are mostly empty, and would show "no limit" as a limit of 0.
    task = spec.task
    data["task"] = adapter(type(task)).dump_python(task, mode="json", exclude_defaults=True)
    return section("Spec", as_yaml(data))


def listing(
    title: str, objects: Sequence[Stored], context: TableContext, *, namespaces: bool = False
) -> str:
    return section(title, object_table(objects, context, namespaces=namespaces)) if objects else ""


def when(at: datetime | None) -> str:
    return f"{local_time(at)} ({age(at)} ago)" if at else ""


def dependencies(depends_on: Mapping[str, str]) -> str:
    return ", ".join(f"{name} ({condition})" for name, condition in depends_on.items())
