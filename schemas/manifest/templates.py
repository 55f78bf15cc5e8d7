"""What a task is told about itself: `{{.Task.Slot}}` templates and `COVEY_*` variables."""

import re
from collections.abc import Collection, Iterator, Mapping

from covey.schemas.errors import quoted, suggest

MEMBERS = {
    "Service": ("Name", "Namespace"),
    "Task": ("Name", "Slot", "Epoch"),
    "Node": ("Name", "Address"),
    "Region": ("Name",),
}
TASK_VARIABLES = frozenset(
    f"COVEY_{name}" for name in ("SERVICE", "TASK", "SLOT", "EPOCH", "NODE", "REGION", "TASK_DIR")
)
"""A manifest cannot set these. It may set COVEY_NAMESPACE, which controllers also read."""
PORT_VARIABLE_PREFIX = "COVEY_PORT_"

_LONGEST_HOSTNAME = 63
_TEMPLATE = re.compile(r"\{\{[ \t]*\.((?:" + "|".join(MEMBERS) + r"|Ports)\.[\w.-]*)[ \t]*\}\}")


def render(text: str, values: Mapping[str, str]) -> str:
    """Fill in templates from keys such as `Task.Slot`. What is filled in is not read again."""
    return _TEMPLATE.sub(lambda found: values.get(found[1], found[0]), text)


def task_values(
    *,
    service: str,
    namespace: str,
    task: str,
    slot: int | None,
    epoch: int,
    node: str,
    address: str,
    region: str,
    ports: Mapping[str, int],
) -> dict[str, str]:
    """What `render` fills in."""
    return {
        "Service.Name": service,
        "Service.Namespace": namespace,
        "Task.Name": task,
        "Task.Slot": "" if slot is None else str(slot),
        "Task.Epoch": str(epoch),
        "Node.Name": node,
        "Node.Address": address,
        "Region.Name": region,
    } | {f"Ports.{name}": str(port) for name, port in ports.items()}


def render_hostname(text: str, values: Mapping[str, str]) -> str:
    return fit_hostname(re.sub(r"[^A-Za-z0-9._-]", "-", render(text, values)))


def fit_hostname(name: str) -> str:
    if len(name) <= _LONGEST_HOSTNAME:
        return name
    # The middle is dropped, since the slot at the end is what tells replicas apart.
    return f"{name[:40].rstrip('.-')}-{name[-22:].lstrip('.-')}"


def with_each_template_as(text: str, value: str) -> str:
    return _TEMPLATE.sub(value, text)


def port_variable(name: str) -> str:
    return PORT_VARIABLE_PREFIX + name.upper().replace("-", "_")


def mentions_port(text: str, name: str) -> bool:
    """Whether the text has the port's template or its variable."""
    variable = rf"\b{re.escape(port_variable(name))}\b"
    return f"Ports.{name}" in _TEMPLATE.findall(text) or bool(re.search(variable, text))


def volume_variable(name: str) -> str:
    return "COVEY_VOLUME_" + name.upper().replace("-", "_")


def without_padding(text: str) -> str:
    """The text with no spaces inside its templates, so that each stays within one word."""
    return _TEMPLATE.sub(r"{{.\1}}", text)


def template_mistakes(text: str, ports: Collection[str] | None, ports_path: str) -> Iterator[str]:
    """A message for each template that names a known root and a member that it lacks.

    `ports` is None when the task's ports are not known, and then any port passes.
    """
    for key in dict.fromkeys(_TEMPLATE.findall(text)):
        root, _, member = key.partition(".")
        members = MEMBERS.get(root, ports)
        if members is not None and member not in members:
            advice = suggest(member, members) if members else f"declare it under {ports_path}"
            yield f"unknown template {quoted('{{.' + key + '}}')}; {advice}"
