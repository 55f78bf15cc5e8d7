"""A service's health, deployments and history, in words."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from covey.cli.output.text import clean, cut, local_time, say, table, with_reason
from covey.schemas import Deployment, DeploymentState, Health, RunState, Service
from covey.schemas.api.core import SpecChange, VersionRecord
from covey.schemas.units import format_duration

Command = Callable[..., str]
"""The `covey rollout` command with a verb and further words, ready to paste."""

_MOST_CHANGES = 3
_VALUE_WIDTH = 24


def summary(service: Service) -> str:
    status = service.status
    text = f"{status.health}, {status.ready}/{status.desired} ready"
    if status.health is not Health.HEALTHY:
        text += f", {status.up_to_date} up to date"
    return with_reason(text, status.reason)


def status_is_current(service: Service) -> bool:
    """Whether the status is about the spec as it is now, or says why that cannot be known."""
    current = service.status.observed_generation == service.metadata.generation
    return current or service.status.health is Health.UNKNOWN


def stays_degraded(service: Service) -> bool:
    """Whether all its tasks are as they should be, so that waiting cannot make it healthy."""
    status = service.status
    complete = status.ready == status.up_to_date == status.desired and not status.crash_looping
    return complete and status.health is Health.DEGRADED and status_is_current(service)


def has_converged(service: Service) -> bool:
    return service.status.health is Health.HEALTHY or stays_degraded(service)


def promote_or_abort(command: Command) -> str:
    return f"Continue with {command('promote')}, or roll back with {command('abort')}."


def say_action(label: str, verb: str, text: str, command: Command) -> None:
    """Confirm a `covey rollout` action. A pause also says how to end it."""
    say(f"{label}: {text}" + (f"; continue with {command('resume')}" if verb == "pause" else ""))


def progress(deployment: Deployment, service: Service, blocker: str = "") -> str:
    """The counts, and what is waited for. Never "healthy": the deployment may yet fail."""
    spec, status = deployment.spec, service.status
    doing = "rolling back: " if spec.rollback_to else ""
    if status.health not in (Health.HEALTHY, Health.PROGRESSING):
        return doing + summary(service)
    counts = f"{doing}{status.ready}/{status.desired} ready, {status.up_to_date} up to date"
    if blocker := blocker or deployment.status.reason:
        return f"{counts}. {blocker}"
    policy = service.spec.update
    min_healthy = policy.min_healthy_in(first=deployment.first)
    setting = "minHealthy" if min_healthy == policy.min_healthy else "firstMinHealthy"
    stay = f"stay ready for {format_duration(min_healthy)} ({setting})"
    if spec.canaries and not (spec.promoted or deployment.status.promoted):
        return f"{counts}; waiting for the canaries to {stay if min_healthy else 'be ready'}"
    # The deployment's progress can lag behind the service's counts.
    if status.up_to_date < status.ready == status.desired and not deployment.status.progress:
        return f"{counts}; waiting for the first new task"
    if min_healthy and status.ready == status.desired:
        return f"{counts}; waiting for new tasks to {stay}"
    if status.health is Health.HEALTHY and spec.version > 1:
        return f"{counts}; waiting for any old tasks to stop"
    return counts


def failure(deployment: Deployment) -> str:
    """Why a deployment failed or was cancelled."""
    spec, status = deployment.spec, deployment.status
    what = (
        f"the rollback to the spec of version {spec.rollback_to}, as version {spec.version},"
        if spec.rollback_to
        else f"the deployment of version {spec.version}"
    )
    how = "failed" if status.state is DeploymentState.FAILED else "was cancelled"
    return f"{what} {how}: {status.reason}"


def success(deployment: Deployment) -> str:
    spec = deployment.spec
    if spec.rollback_to:
        restored = f"version {spec.version} has the spec of version {spec.rollback_to}"
        return f"rolled back: {restored}{', with the current secrets' if spec.new_secrets else ''}"
    if deployment.status.untried:
        return f"version {spec.version} is deployed, but untried, as it has no tasks to run"
    return f"version {spec.version} is deployed"


def canaries(deployment: Deployment) -> str | None:
    """How far the canaries have come, in a word."""
    spec, status = deployment.spec, deployment.status
    if not spec.canaries:
        return None
    if status.promoted:
        return "promoted"
    if status.state.finished:
        return "unpromoted"
    return "awaiting-promotion" if status.awaiting_promotion else "starting"


def hook_outcome(name: str, state: RunState | None, deployment: DeploymentState | None) -> str:
    """`state` is None if there is no such run."""
    absent = (
        "not started" if deployment and not deployment.finished else "not kept, or never started"
    )
    return f"{name} ({state or absent})"


def history_table(records: Sequence[VersionRecord]) -> str:
    rows = [
        (
            record.version,
            record.created_at and record.created_at.astimezone().isoformat(timespec="seconds"),
            record.changed_by,
            "untried" if record.untried else record.state,
            _summary(record),
        )
        for record in records
    ]
    requests = [
        clean(f"Version {record.version}: {asked.verb} by {asked.by} at {local_time(asked.at)}")
        for record in records
        for asked in record.requests
    ]
    hooks = [
        f"Version {each.version}: hook {hook_outcome(each.hook, each.hook_state, each.state)}"
        for each in records
        if each.hook
    ]
    headings = ("VERSION", "CREATED", "BY", "OUTCOME", "CHANGES")
    return "\n".join([table(headings, rows), *hooks, *requests])


def _summary(record: VersionRecord) -> str:
    if record.compared_with is None:
        return "created" if record.version == 1 else "the oldest that is kept"
    parts = [f"rollback to {record.rollback_to}"] if record.rollback_to else []
    parts += ["restart"] if record.restart else []
    parts += map(_change, record.changes[:_MOST_CHANGES])
    if (more := len(record.changes) - _MOST_CHANGES) > 0:
        parts.append(f"and {more} more")
    since = "" if record.compared_with == record.version - 1 else f"since {record.compared_with}: "
    return since + ("; ".join(parts) or "the same spec again")


def _change(change: SpecChange) -> str:
    path = change.path.removeprefix("spec.")
    if change.old is None or change.new is None:
        return f"{path} {'added' if change.old is None else 'removed'}"
    old, new = _value(change.old), _value(change.new)
    if max(len(old), len(new)) > _VALUE_WIDTH:
        # Long values often start alike, and cutting only their ends would hide the difference.
        alike = next((n for n, char in enumerate(old) if char != new[n : n + 1]), len(old))
        if (skip := alike - _VALUE_WIDTH // 2) > 0:
            old, new = f"...{old[skip:]}", f"...{new[skip:]}"
    return f"{path}: {cut(old, _VALUE_WIDTH)} -> {cut(new, _VALUE_WIDTH)}"


def _value(value: Any) -> str:
    return value if isinstance(value, str) and value else json.dumps(value)
