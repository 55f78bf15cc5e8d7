"""What a backup holds, and what the operator must check after restoring it."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

from covey.bus.backup.file import BackupContents
from covey.bus.cache.view import Change
from covey.cli.output.text import counted, service_label
from covey.schemas import Job, Node, Run, Secret, ServiceVersion, Task
from covey.schemas.api.backup import BackupHeader
from covey.schemas.errors import some_of
from covey.schemas.objects.kinds import MANIFESTS, Kind
from covey.schemas.objects.region import Region
from covey.schemas.objects.secrets import ContentRevision
from covey.schemas.objects.token import Token

_ALWAYS_COUNTED = ("Service", "Task", "Node")
_COUNTED = dict.fromkeys((*_ALWAYS_COUNTED, *MANIFESTS, "Stack", "Run", "Volume", "Token"))
_MOST_SLOTS = 20
_RESTORED_KINDS: dict[Kind, str] = {
    Node: "Drains are cancelled. If you have deleted any of these nodes since, delete it again",
    Region: "If you have removed any of these regions since, remove it again",
    Job: "If you have paused or deleted any of these jobs since, do it again",
    Secret: "If you have changed any of these secrets since, set it again",
}
_RUNS = (
    "Nodes report the runs that they started, and a run's task that is running is adopted.",
    "  Work that was due before now starts only once every node has said that it has not run it.",
    "  A silent node is waited for as the job's `disconnect` says. The slot is then `unknown`,",
    "  and starts only if `retries` allows.",
)


def inventory(header: BackupHeader) -> str:
    kinds = (kind for kind in _COUNTED if kind in _ALWAYS_COUNTED or kind in header.counts)
    return ", ".join(counted(header.counts.get(kind, 0), kind.lower()) for kind in kinds)


def after_restore(
    saved: BackupContents,
    ended: Iterable[Change],
    disabled: Collection[Token] | None,
    keys: Collection[str],
    now: datetime,
) -> Iterator[str]:
    """`disabled` is None if tokens were kept. `keys` are the fingerprints of the keys at hand."""
    objects = [record.obj for record in saved.records.values()]
    yield "Every change since then is undone:"
    yield "  Tasks that are in the backup keep running. Services' later tasks are stopped."
    yield "  Nodes report the volumes that they hold, so each replica gets its data back."
    for kind, what in _RESTORED_KINDS.items():
        found = (each.metadata for each in objects if isinstance(each, kind))
        if names := sorted(service_label(m.namespace, m.name) for m in found):
            yield f"  {what}: {some_of(names)}."
    if any(isinstance(each, Job | Run) for each in objects):
        yield from _RUNS
    yield from _tokens(disabled)
    needed = {obj.spec.key for obj in objects if isinstance(obj, ContentRevision) and obj.spec.key}
    for key in sorted(needed - set(keys)):
        yield f"Its secrets need the key with the fingerprint {key} in COVEY_SECRETS_KEY."
    if any(isinstance(o, ServiceVersion) and o.spec.disconnect.policy == "fence" for o in objects):
        yield "New tasks of `fence` services wait for one lease, in case others still run."
    if now < saved.header.taken_at:
        yield "Redis's clock is behind the backup's time. Correct it, or COVEY_EPOCH may not rise."
    yield from _empty_slots(ended)


def _tokens(disabled: Collection[Token] | None) -> Iterator[str]:
    if disabled is None:
        yield "The backup's tokens and join token were kept. Any revoked since work again."
        return
    if names := sorted(token.metadata.name for token in disabled):
        yield f"Stored tokens are disabled, since they may have been revoked: {some_of(names)}."
        yield "  COVEY_ADMIN_TOKEN still works. Make them again with `covey token create`."
    yield "The join token is replaced. Nodes that are in the backup reconnect by themselves."
    yield "  Any other needs `covey node invite` or `covey node join-token`: earlier invitations,"
    yield "  and the token of `covey init` and --from-seed, no longer work."


def _empty_slots(ended: Iterable[Change]) -> Iterator[str]:
    tasks = [new for _, new in ended if isinstance(new, Task) and new.spec.gave_up]
    tasks.sort(key=lambda task: (task.owner_key, str(task.slot).zfill(9)))
    if tasks:
        yield "These slots stay empty until you apply their service's manifest again:"
    for task in tasks[:_MOST_SLOTS]:
        service = service_label(task.metadata.namespace, task.spec.service)
        unless = " (unless its old task still runs)" if task.spec.surge else ""
        yield f"  {service}, slot {task.slot}{unless}: {task.status.reason}"
    if len(tasks) > _MOST_SLOTS:
        yield f"  and {len(tasks) - _MOST_SLOTS} more, which `covey status` shows"
