"""What a user probably meant by a field that its model does not have, or that has another shape."""

from collections.abc import Iterator
from typing import Any

from covey.schemas.errors import closest, quoted, shortened, suggest
from covey.schemas.manifest.field_types import FieldType, fields_of
from covey.schemas.manifest.models.check import Check, ReadinessCheck
from covey.schemas.manifest.models.container import Logging
from covey.schemas.manifest.models.init import InitStep
from covey.schemas.manifest.models.job import JobSpec, JobTask, Schedule
from covey.schemas.manifest.models.policies import Hook
from covey.schemas.manifest.models.program import Program, Resources
from covey.schemas.manifest.models.resolver import HOST_ADDRESS, hosts_advice
from covey.schemas.manifest.models.service import ServiceSpec
from covey.schemas.manifest.models.task import TaskTemplate
from covey.schemas.manifest.reader.report import Report
from covey.schemas.manifest.reader.tree import Node
from covey.schemas.manifest.rules import Path, Unambiguous

_COUNT = 'write "count: N" for a job of N tasks'
_RETRIES = 'write "retries: N" to start a failed task again, up to N times'
_ONLY_A_JOB = 'it goes only with "kind: Job"'
_ONLY_A_SERVICE = 'it goes only with "kind: Service"'
_PROBES = {
    "livenessProbe": 'write "check: {http: /healthz}"; failing it restarts the task',
    "readinessProbe": 'write "readiness: {http: /ready}"; failing it only stops traffic',
    "startupProbe": "give a slow start its time with check.startPeriod",
}
_PROBE_FIELDS = {
    "httpGet": 'write "http: PATH", with port, tls and headers beside it',
    "tcpSocket": 'write "tcp: true", with port beside it',
    "exec": 'write "command: [...]"',
    "scheme": 'write "tls: true" for HTTPS',
    "httpHeaders": 'write "headers: {NAME: VALUE}"',
    "periodSeconds": 'write "interval: 10s"',
    "timeoutSeconds": 'write "timeout: 1s"',
    "failureThreshold": 'write "failures: 3"',
    "initialDelaySeconds": 'write "startPeriod: 30s"',
}
_COMPOSE_FIELDS = {
    "cap_add": 'write "capabilities: {add: [NAME]}"',
    "cap_drop": 'write "capabilities: {drop: [NAME]}"',
    "healthcheck": 'use check, or "imageHealthcheck: false" to switch the image\'s off',
    "mem_limit": 'write "limits: {memory: 512Mi}"',
    "stop_signal": 'write "stop: {signal: SIGINT}" in the task',
    "stop_grace_period": 'write "stop: {grace: 30s}" in the task',
    **dict.fromkeys(("log_driver", "log_opt"), 'write "logging: {driver: NAME, options: {...}}"'),
}
_INIT_PROCESS = 'for an init as PID 1, or none, write "initProcess: true" or "initProcess: false"'
_BORROWED: dict[Any, dict[str, str]] = {
    **dict.fromkeys((TaskTemplate, JobTask), _PROBES | _COMPOSE_FIELDS),
    Program: _PROBES | _COMPOSE_FIELDS | {"init": f"init steps are the task's; {_INIT_PROCESS}"},
    Resources: {"pids": 'write "pidsLimit: N" beside limits'},
    **dict.fromkeys((Check, ReadinessCheck), _PROBE_FIELDS),
    JobSpec: {
        **dict.fromkeys(("replicas", "completions"), _COUNT),
        **dict.fromkeys(("restart", "restartPolicy", "retry", "backoffLimit"), _RETRIES),
        **dict.fromkeys(("update", "endpoints", "multiregion"), _ONLY_A_SERVICE),
        "activeDeadlineSeconds": 'write "deadline: 10m" to limit a run',
        "concurrencyPolicy": "use schedule.overlap",
        "suspend": "pause a schedule with `covey job pause`",
    },
    ServiceSpec: {
        **dict.fromkeys(("schedule", "from"), _ONLY_A_JOB),
        "count": 'write "replicas: N" for a service of N tasks',
    },
}
"""Fields of the other kind, or of other schedulers."""
_MAIN_FIELD: dict[Any, str] = {
    Schedule: "cron",
    Hook: "command",
    InitStep: "command",
    Logging: "driver",
}
"""Users write its value in place of the whole model."""
KIND_ADVICE = {"cronjob": 'write "kind: Job", with a spec.schedule such as {cron: "30 2 * * *"}'}


def unknown_field_advice(manifest: Any, holder: Any, at: Path, name: str, report: Report) -> str:
    """For `name`, which was written in the model `holder` at `at`.

    The field that was probably meant counts as invalid, so that it gets no second message.
    """
    if advice := _BORROWED.get(holder, {}).get(name):
        return advice
    if meant := closest(name, fields_of(holder)):
        report.invalidate((*at, meant))
    elif home := _right_place(manifest, holder, at, name):
        report.invalidate(home)
        return f"it belongs at {report.scope.full_path(*home)}"
    return suggest(name, fields_of(holder))


def model_advice(model: Any, node: Node) -> str:
    """For a single value or a list that was written in place of this model's mapping."""
    if (words := _words(node)) and (main := _MAIN_FIELD.get(model)):
        return f"write {{{main}: {quoted(' '.join(words))}}}"
    return f"its fields are {', '.join(fields_of(model))}"


def list_advice(item: FieldType, node: Node) -> str:
    """For something else that was written in place of a list of these items."""
    is_switch = isinstance(node.value, str) and node.value.lower() in ("true", "false")
    return f"; {_INIT_PROCESS}" if item.type is InitStep and is_switch else ""


def mapping_advice(item: FieldType, node: Node) -> str:
    """For hosts, dependencies or NAME=VALUE pairs that were written as a list."""
    if HOST_ADDRESS in item.rules:
        return hosts_advice(_words(node))
    if item.type is str and any("=" in word for word in _words(node)):
        return '; write each "NAME=VALUE" as "NAME: VALUE", with no dash before it'
    if "ready" not in item.choices or not (names := _words(node)):
        return ""
    pairs = ", ".join(f"{shortened(name)}: ready" for name in names[:3])
    return f"; write {{{pairs}}}, with completed in place of ready for a job"


def _words(node: Node) -> list[str]:
    entries = node.value if isinstance(node.value, list) else [node]
    return [entry.value for entry in entries if isinstance(entry.value, str)]


def _right_place(manifest: Any, holder: Any, at: Path, name: str) -> Path | None:
    """Where the field belongs, if it can mean only one thing."""
    outline = dict(_outline(manifest, ()))
    for path, each in outline.items():
        for alias, field in fields_of(each).items():
            inner = fields_of(field.of.type).get(name) if field.of.is_model else None
            if inner and Unambiguous in inner.of.annotations:
                return (*path, alias, name)
    if holder is Resources and name == "limits":
        return (*at[:-1], name)
    if holder is Program and name in fields_of(TaskTemplate):
        return (*at[:-2], name)
    # Any other inner field, such as `interval`, takes its meaning from the field that it is in.
    # And a task's own name, kind or mode would not be the service's.
    if at not in outline or (issubclass(holder, TaskTemplate) and name in ("name", "kind", "mode")):
        return None
    return next(((*path, name) for path, each in outline.items() if name in fields_of(each)), None)


def _outline(model: Any, at: Path) -> Iterator[tuple[Path, Any]]:
    """The models that frame a manifest: its top, its metadata, its spec and the task."""
    yield at, model
    for alias, field in fields_of(model).items():
        if field.of.is_model and (field.required or issubclass(field.of.type, TaskTemplate)):
            yield from _outline(field.of.type, (*at, alias))
