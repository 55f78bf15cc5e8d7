"""A service with `network_mode: service:NAME`, as a sidecar in that service's task."""

from dataclasses import fields
from datetime import timedelta

from pydantic.alias_generators import to_camel

from covey.compose.convert.context import EXTENSION, Context, Workload
from covey.compose.convert.setting import Setting
from covey.schemas.manifest.models.program import Program
from covey.schemas.manifest.models.task import Stop

_OF_A_PROGRAM = frozenset(to_camel(each.name) for each in fields(Program))


def fold_sidecar(context: Context, sidecar: Workload) -> None:
    """Moves what was converted as a service of its own into the main service's manifest."""
    main = context.main_of(sidecar)
    if reason := _obstacle(context, sidecar, main):
        context.findings.refuse(sidecar.service["network_mode"], reason)
        return
    _check_start_order(context, sidecar, main)
    spec = Setting(sidecar.draft.document["spec"])
    for field in spec["task"].members():
        if field.key in _OF_A_PROGRAM:
            main.draft.adopt(("task", "sidecars", sidecar.name, field.key), sidecar.draft, field)
        elif field.key != "stop":
            _require_same(context, sidecar, field)
    for field in spec.members():
        if field.key not in ("task", "update", "dependsOn") and field.value != 1:
            _require_same(context, sidecar, field)
    for field in spec["dependsOn"].members():
        if Setting(main.draft.get("dependsOn"))[field.key].text in ("", "started"):
            main.draft.adopt(field.path, sidecar.draft, field)
    _add_timings(context, sidecar, spec)
    if sidecar.draft.document["metadata"].get("labels"):
        context.findings.ignore(sidecar.service["deploy"]["labels"], "a sidecar is not a service")
    context.findings.note(
        sidecar.service["network_mode"],
        f"it becomes a sidecar of {main.name}, so they are started, updated and restarted together",
    )


def _obstacle(context: Context, sidecar: Workload, main: Workload) -> str | None:
    if main.service.key in context.mains:
        return f"name the service whose network {main.service.key} has, which is not its own"
    if main.is_job or sidecar.is_job:
        job = (sidecar if sidecar.is_job else main).service.key
        return (
            f"only a sidecar can share a network, and {job} runs to an end; connect by name and "
            f"leave this out or, if {job} keeps running, give it {EXTENSION}: {{kind: Service}}"
        )
    if main.draft.get("mode") == "global" or main.draft.get("replicas") not in (None, 1):
        return (
            f"Compose runs it once, but as a sidecar it would run in each task of {main.name}; "
            f"give that one replica, or write it under its {EXTENSION}: {{task: {{sidecars: ...}}}}"
        )
    return None


def _check_start_order(context: Context, sidecar: Workload, main: Workload) -> None:
    """A program that waits for its VPN must not send anything before the tunnel is up."""
    for entry in sidecar.service["depends_on"].members():
        other = context.workloads.get(entry.key)
        if other and context.main_of(other) is main and "healthy" in entry["condition"].text:
            context.findings.refuse(
                entry,
                f"it becomes a sidecar of {main.name}, and would start before {entry.key} is "
                "healthy; if that is safe, or its entrypoint waits, use service_started",
            )


def _add_timings(context: Context, sidecar: Workload, spec: Setting) -> None:
    """The task gets the longer of the two times."""
    draft, stop, update = context.main_of(sidecar).draft, spec["task"]["stop"], spec["update"]
    for field, unsaid in ((stop["grace"], Stop().grace), (update["deadline"], None)):
        own = Setting(draft.get(".".join(map(str, field.path))))
        if field and field.duration > (own.duration or unsaid or timedelta()):
            draft.adopt(field.path, sidecar.draft, field)
    others = (each for each in update.members() if each.key not in ("deadline", "firstMinHealthy"))
    for field in (stop["signal"], stop["delay"], *others):
        if field.given:
            _require_same(context, sidecar, field)
    if draft.get("task.stop.signal") and not stop["signal"]:
        context.findings.note(
            sidecar.service["network_mode"], "as a sidecar, it gets its main service's stop_signal"
        )


def _require_same(context: Context, sidecar: Workload, field: Setting) -> None:
    main, name = context.main_of(sidecar), ".".join(map(str, field.path))
    if main.draft.get(name) != field.value:
        context.findings.refuse(
            Setting(None, sidecar.draft.source_of(f"spec.{name}")),
            f"a sidecar cannot have its own; move this to {main.service.key}, whose task it is in",
        )
