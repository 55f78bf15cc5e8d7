"""Deleting an owner deletes what it owns. This is that rule, for every kind.

An object whose owner is gone is an orphan. The reaper deletes it once nothing uses it. A task must
stop first, which its orchestrator sees to, since only orchestrators write desired state. What must
outlive its owner, as a volume does, names none.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache

from covey.bus.cache.view import Grouping, View
from covey.controllers.domain.indexes import grouping
from covey.controllers.orchestration.slot import retire
from covey.controllers.runtime.decision import Decision
from covey.schemas import Desired, Task
from covey.schemas.objects.kinds import OWNERS, Kind, Stored
from covey.schemas.objects.metadata import object_key


def is_orphan(view: View, obj: Stored) -> bool:
    """False if this build does not know the owner's kind, since it cannot tell."""
    owner = obj.metadata.owner
    if owner is None or (kind := OWNERS.get(owner.kind)) is None:
        return False
    stored = view.get(kind, object_key(obj.metadata.namespace, owner.name))
    return stored is None or stored.metadata.uid != owner.uid


def stop_orphans(view: View, tasks: Iterable[Task], decision: Decision, now: datetime) -> None:
    """An orchestrator calls this on its tasks before it does anything else with them."""
    for task in tasks:
        owner = task.metadata.owner
        if owner and task.spec.desired is not Desired.REMOVE and is_orphan(view, task):
            retire(task, Desired.REMOVE, f"its {owner.kind.lower()} was deleted", decision, now)


def owned_by(view: View, owner: Stored, kinds: Iterable[Kind]) -> Iterator[Stored]:
    for kind in kinds:
        yield from view.index(_by_owner(kind))[owner.metadata.uid].values()


@cache
def _by_owner(kind: Kind) -> type[Grouping[str, Stored]]:
    return grouping(kind, lambda obj: obj.metadata.owner_uid or None)
