"""A task's life, told from its timestamps."""

from datetime import datetime

from covey.schemas import Task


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
        (status.lost_at, "lost: its node went silent"),
        (status.finished_at, _because(status.state, status.reason)),
        (spec.retired_at, _because("no longer wanted", spec.retired_because)),
    ]
    return sorted(((at, event) for at, event in events if at), key=lambda entry: entry[0])


def _because(event: str, reason: str | None) -> str:
    return f"{event}: {reason}" if reason else event
