"""A task's template and timeline, in words. Secrets and configs appear only by name."""

from collections.abc import Mapping
from datetime import datetime

from covey.cli.output.containers import container_facts
from covey.cli.output.text import clean, indented, with_reason
from covey.schemas import Task, TaskTemplate
from covey.schemas.api.findings import LastLines
from covey.schemas.manifest.models.content_use import ContentUse
from covey.schemas.manifest.models.program import Program
from covey.schemas.manifest.models.volume_use import VolumeUse
from covey.schemas.units import describe_size


def limits(program: Program) -> str:
    cpu, memory = program.limits.cpu, program.limits.memory
    parts = (f"cpu={cpu:g}" if cpu else "", f"memory={describe_size(memory)}" if memory else "")
    return ",".join(filter(None, parts))


def template_facts(template: TaskTemplate, builds: Mapping[str, str] | None) -> dict[str, object]:
    """`builds` has what each image turned out to be, once that is known."""
    pinned = [
        build if image == template.image else f"{build} (for {image})"
        for image, build in (builds or {}).items()
    ]
    programs = template.programs.values()
    secrets = [_secret_or_config(use) for program in programs for use in program.secrets]
    secrets += [f"{each.pull_secret} (to pull)" for each in programs if each.pull_secret]
    configs = [_secret_or_config(use) for program in programs for use in program.configs]
    volumes = [_volume(use) for program in programs for use in program.volumes]
    return {
        "Image": template.image,
        "Pinned to": ", ".join(pinned),
        "Limits": limits(template),
        "Init steps": ", ".join(template.init_steps),
        "Sidecars": ", ".join(_sidecar(*each) for each in template.sidecars.items()),
        "Secrets": ", ".join(dict.fromkeys(secrets)),
        "Configs": ", ".join(dict.fromkeys(configs)),
        "Volumes": ", ".join(dict.fromkeys(volumes)),
        **container_facts(template),
    }


def template_columns(template: TaskTemplate) -> dict[str, object]:
    uses = (use for program in template.programs.values() for use in program.secrets)
    return {
        "IMAGE": template.image,
        "SIDECARS": ",".join(template.sidecars),
        "LIMITS": limits(template),
        "VOLUMES": ",".join(sorted(template.volume_names | template.shared_volume_names)),
        "SECRETS": ",".join(sorted({use.name for use in uses})),
    }


def _sidecar(name: str, program: Program) -> str:
    return f"{name} ({' '.join(filter(None, (program.image or 'process', limits(program))))})"


def _secret_or_config(use: ContentUse) -> str:
    return f"{use.name} (${use.env})" if use.env else f"{use.name} ({use.path})"


def _volume(use: VolumeUse) -> str:
    source = "/".join(filter(None, (use.name or use.host, use.sub_path)))
    traits = ", ".join(["shared"] * bool(use.shared) + ["read-only"] * use.read_only)
    return f"{source} at {use.path}{f' ({traits})' if traits else ''}"


def timeline(task: Task) -> list[tuple[datetime, str]]:
    spec, status, placement = task.spec, task.status, task.placement
    # A task that was retired while it waited never reached the end of its delay.
    waited = spec.not_before and not (spec.retired_at and spec.retired_at < spec.not_before)
    events = [
        (task.metadata.created_at, "created"),
        (spec.not_before if waited else None, "restart delay ends"),
        (placement and placement.at, f"assigned to {task.node}"),
        (status.started_at, f"started, pid {status.pid}" if status.pid else "started"),
        (status.ready_at, "ready"),
        (spec.edited_at, f"updated in place to version {spec.version}"),
        (status.unready_at, "no longer ready"),
        (status.lost_at, "lost: its node stopped responding"),
        (status.finished_at, with_reason(status.state, status.reason)),
        (spec.retired_at, with_reason("told to stop", spec.retired_because)),
    ]
    return sorted(((at, event) for at, event in events if at), key=lambda entry: entry[0])


def last_lines_text(task: str, lines: LastLines) -> list[str]:
    if lines.output_problem:
        return [clean(lines.output_problem)]
    kind = "init step" if lines.init else "sidecar"
    source = clean(f"{kind} {lines.sidecar} of {task}" if lines.sidecar else task)
    streams = {"stdout": lines.stdout, "stderr": lines.stderr, "the failed check": lines.check}
    return [
        f"Last lines of {stream} of {source}:\n{indented(text)}"
        for stream, text in streams.items()
        if text
    ]
