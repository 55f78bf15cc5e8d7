"""A service's versions as a table."""

import json
from collections.abc import Sequence
from typing import Any

from covey.cli.output.tables import cut, local_time
from covey.cli.output.text import clean, table
from covey.schemas.api.core import SpecChange, VersionRecord

_MOST_CHANGES = 3
_VALUE_WIDTH = 24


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
    steered = [
        clean(f"Version {record.version}: {asked.verb} by {asked.by} at {local_time(asked.at)}")
        for record in records
        for asked in record.requests
    ]
    return "\n".join([table(("VERSION", "CREATED", "BY", "OUTCOME", "CHANGES"), rows), *steered])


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
