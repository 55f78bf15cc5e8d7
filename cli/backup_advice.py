"""What a backup holds, and what the operator must see to after restoring it."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

from ..bus.backup_file import Saved
from ..bus.view import Change
from ..schemas import ServiceVersion, Task
from ..schemas.backup import BackupHeader
from ..schemas.contents import ContentRevision
from .text import counted, service_label

_ALWAYS_COUNTED = ("Service", "Task", "Node")
_COUNTED = (*_ALWAYS_COUNTED, "Secret", "Config", "Volume", "Token")
_MOST_SLOTS = 20


def inventory(header: BackupHeader) -> str:
    kinds = (kind for kind in _COUNTED if kind in _ALWAYS_COUNTED or kind in header.counts)
    return ", ".join(counted(header.counts.get(kind, 0), kind.lower()) for kind in kinds)


def after_restore(
    saved: Saved, ended: Iterable[Change], keys: Collection[str], now: datetime
) -> Iterator[str]:
    """`keys` are the fingerprints of the secrets keys that are known to be at hand."""
    objects = [record.obj for record in saved.records.values()]
    yield "Every change since then is undone:"
    yield "  Tasks that the backup knows carry on. Tasks that were started since are stopped."
    yield "  Tokens that were revoked work again, and newer ones do not. See `covey token list`."
    yield "  Deleted nodes may join again, and drains are forgotten. See `covey get nodes`."
    yield "  Volumes that were made since are forgotten. Their data stays on the nodes, but"
    yield "  a slot that is placed on another node starts empty."
    needed = {obj.spec.key for obj in objects if isinstance(obj, ContentRevision) and obj.spec.key}
    for key in sorted(needed - set(keys)):
        yield f"Its secrets need the key with the fingerprint {key} in COVEY_SECRETS_KEY."
    if any(isinstance(o, ServiceVersion) and o.spec.disconnect.policy == "fence" for o in objects):
        yield "New tasks of `fence` services wait for one lease, in case others still run."
    if now < saved.header.taken_at:
        yield "Redis's clock is behind the backup's time. Correct it, or epochs may not rise."
    yield from _empty_slots(ended)


def _empty_slots(ended: Iterable[Change]) -> Iterator[str]:
    tasks = [new for _, new in ended if isinstance(new, Task) and new.spec.gave_up]
    tasks.sort(key=lambda task: (task.service_key, str(task.slot).zfill(9)))
    if tasks:
        yield "These slots stay empty until you apply their service's manifest again:"
    for task in tasks[:_MOST_SLOTS]:
        service = service_label(task.metadata.namespace, task.spec.service)
        yield f"  {service}, slot {task.slot}: {task.status.reason}"
    if len(tasks) > _MOST_SLOTS:
        yield f"  and {len(tasks) - _MOST_SLOTS} more, which `covey status` shows"
