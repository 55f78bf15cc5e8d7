"""What a node should see, and the difference from what it has acknowledged.

It never asks which field of a task changed, so no kind of change can go unsent.
"""

from collections.abc import Container, Mapping

from ...bus.view import View
from ...schemas import Desired, ServiceSpec, ServiceVersion, Task, TaskState
from ...schemas.base import to_json
from ...schemas.protocol import Assignment, Update
from ...schemas.task import TaskSpec
from ..rules.indexes import TasksByNode
from .fencing import Fencing

_CHUNK_TASKS = 200
_CHUNK_SPEC_BYTES = 256 * 1024


def _assignment(task: Task, over: bool, started_before: bool) -> Assignment:
    """It may read only the task's spec and what never changes: its metadata and placement."""
    spec = task.spec
    return Assignment(
        uid=task.metadata.uid,
        name=task.metadata.name,
        namespace=task.metadata.namespace or "",
        service=spec.service,
        slot=spec.slot,
        epoch=spec.epoch,
        version=spec.version,
        spec_key=task.version_key,
        ports=task.placement.ports if task.placement else {},
        volumes=task.placement.volumes if task.placement else {},
        run=spec.desired is Desired.RUNNING and not over,
        restarted=spec.restarts is not None and spec.restarts.streak > 0,
        started_before=started_before,
    )


class Assignments:
    """One node's set. A task is converted again only if what it is made from has changed."""

    def __init__(self, node: str) -> None:
        self._node = node
        self._made: dict[str, tuple[TaskSpec, bool, bool, Assignment]] = {}

    def current(
        self, view: View, reported: Container[str], fencing: Fencing
    ) -> dict[str, Assignment]:
        """By task uid. `reported` holds the tasks that the agent is known to have a record of."""
        before, self._made = self._made, {}
        for uid, task in view.index(TasksByNode)[self._node].items():
            made, unknown = before.get(uid), uid not in reported
            unstarted = task.status.state is TaskState.ASSIGNED
            if (
                not made
                and unknown
                and unstarted
                and task.wanted
                and fencing.holds_back(view, task)
            ):
                continue
            over, started_before = (
                task.finished or uid in fencing.condemned,
                unknown and not unstarted,
            )
            if not made or made[0] is not task.spec or made[1:3] != (over, started_before):
                made = task.spec, over, started_before, _assignment(task, over, started_before)
            self._made[uid] = made
        return {uid: made[3] for uid, made in self._made.items()}


def next_update(
    view: View,
    wanted: Mapping[str, Assignment],
    acknowledged: Mapping[str, Assignment],
    session: str,
    number: int,
) -> Update | None:
    """The next chunk of the difference. A session's first update is sent even if it is empty."""
    differing = [
        item
        for uid, item in wanted.items()
        if (held := acknowledged.get(uid)) is not item and held != item
    ]
    removed = [uid for uid in acknowledged if uid not in wanted]
    if not differing and not removed and number > 1:
        return None
    assigned: list[Assignment] = []
    specs: dict[str, ServiceSpec] = {}
    spec_bytes = 0
    held_specs = {item.spec_key for item in acknowledged.values()}
    for item in differing[:_CHUNK_TASKS]:
        if item.spec_key not in specs and item.spec_key not in held_specs:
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
