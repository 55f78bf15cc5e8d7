"""What a node should see, and the difference from what it has acknowledged.

It never asks which field of a task changed, so no kind of change can go unsent.
"""

from collections.abc import Container, Mapping

from ...bus.view import View
from ...schemas import Desired, ServiceSpec, ServiceVersion, TaskState
from ...schemas.base import to_json
from ...schemas.protocol import Assignment, Update
from ..rules.indexes import TasksByNode

_CHUNK_TASKS = 200
_CHUNK_SPEC_BYTES = 256 * 1024


def assignments_for(view: View, node: str, reported: Container[str]) -> dict[str, Assignment]:
    """By task uid. `reported` holds the tasks that the agent is known to have a record of."""
    return {
        uid: Assignment(
            uid=uid,
            name=task.metadata.name,
            namespace=task.metadata.namespace or "",
            service=task.spec.service,
            slot=task.spec.slot,
            epoch=task.spec.epoch,
            version=task.spec.version,
            spec_key=task.version_key,
            ports=task.placement.ports if task.placement else {},
            run=task.spec.desired is Desired.RUNNING and not task.finished,
            restarted=task.spec.restarts is not None and task.spec.restarts.streak > 0,
            started_before=task.status.state is not TaskState.ASSIGNED and uid not in reported,
        )
        for uid, task in view.index(TasksByNode)[node].items()
    }


def next_update(
    view: View,
    wanted: Mapping[str, Assignment],
    acknowledged: Mapping[str, Assignment],
    session: str,
    number: int,
) -> Update | None:
    """The next chunk of the difference. A session's first update is sent even if it is empty."""
    differing = [item for uid, item in wanted.items() if acknowledged.get(uid) != item]
    removed = [uid for uid in acknowledged if uid not in wanted]
    if not differing and not removed and number > 1:
        return None
    assigned: list[Assignment] = []
    specs: dict[str, ServiceSpec] = {}
    spec_bytes = 0
    for item in differing[:_CHUNK_TASKS]:
        if item.spec_key not in specs:
            if spec_bytes > _CHUNK_SPEC_BYTES:
                break
            specs[item.spec_key] = spec = view.all(ServiceVersion)[item.spec_key].spec
            spec_bytes += len(to_json(spec))
        assigned.append(item)
    return Update(
        session=session,
        number=number,
        assigned=tuple(assigned),
        specs=specs,
        removed=tuple(removed[: _CHUNK_TASKS * 10]),
        complete=len(assigned) == len(differing),
    )
