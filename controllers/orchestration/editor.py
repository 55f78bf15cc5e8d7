"""The few things that an orchestrator can do to a slot. Nothing else writes a task's spec."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from ...schemas import Desired, Metadata, Node, Task
from ...schemas.task import Restarts, Slot, TaskSpec
from ..rules.eligibility import is_eligible
from ..rules.indexes import TasksBySlot
from ..rules.standing import Standing
from ..runtime.decision import Decision, Moment

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def retire(
    task: Task, desired: Desired, because: str, decision: Decision, now: datetime, **fields: Any
) -> None:
    """Stop wanting a task. One that was retired before keeps its time and reason."""
    if task.wanted:
        fields |= {"retired_at": now, "retired_because": because, "paced": False}
    decision.update(task, spec=replace(task.spec, desired=desired, **fields))


class SlotEditor:
    def __init__(self, standing: Standing, slot: Slot, decision: Decision, moment: Moment) -> None:
        self.standing = standing
        self.view = standing.view
        self.slot = slot
        self.decision = decision
        self.now = moment.now
        self._moment = moment
        self.main, self.surge, self.gave_up, _ = standing.census.occupants(slot)
        self.tasks = self.view.index(TasksBySlot)[standing.service.metadata.key, slot].values()
        """Every task of the slot, those of a deleted service of the same name included."""

    def belongs(self, version: int) -> bool:
        """Whether an empty slot should get a task of this version."""
        if isinstance(self.slot, int):
            return True
        node = self.view.get(Node, self.slot)
        constraints = self.standing.spec(version).placement.constraints
        return node is not None and is_eligible(node, constraints)

    def clear_to_start(self) -> bool:
        """Whether no earlier task of the slot can still be running in a way that matters."""
        return not any(self._in_the_way(task) for task in self.tasks if not task.wanted)

    def _in_the_way(self, task: Task) -> bool:
        return not task.finished and not task.status.lost

    def amend(self, task: Task, **fields: Any) -> None:
        self.decision.update(task, spec=replace(task.spec, **fields))

    def retire(self, task: Task, because: str, **fields: Any) -> None:
        retire(task, Desired.SHUTDOWN, because, self.decision, self.now, **fields)

    def vacate(self, because: str) -> None:
        """Remove the slot's tasks and its history."""
        for task in self.tasks:
            if task.spec.desired is not Desired.REMOVE:
                retire(task, Desired.REMOVE, because, self.decision, self.now)

    def replace(self, task: Task, version: int, because: str, **fields: Any) -> None:
        """Stop first, then start. The slot's failure record lasts as long as its version."""
        self.retire(task, because)
        carried: dict[str, Any] = {
            "paced": task.spec.paced,
            "restarts": task.spec.restarts if version == task.spec.version else None,
        }
        self.start(version, after=task, **(carried | fields))

    def start(
        self,
        version: int,
        *,
        after: Task | None = None,
        delay: timedelta = timedelta(),
        paced: bool = False,
        restarts: Restarts | None = None,
    ) -> None:
        """Create the slot's next task. `after` is a task that this same decision retires."""
        service, slot = self.standing.service, self.slot
        waits = bool(delay) or not self.clear_to_start() or bool(after and self._in_the_way(after))
        latest = max((task.spec.epoch for task in self.tasks), default=0)
        uid = self._moment.new_uid()
        metadata = Metadata(
            name=f"{service.metadata.name}-{slot}-{uid[:8]}",
            namespace=service.metadata.namespace,
            uid=uid,
            owner=service.as_owner,
            created_at=self.now,
        )
        spec = TaskSpec(
            service=service.metadata.name,
            slot=slot if isinstance(slot, int) else None,
            node=slot if isinstance(slot, str) else None,
            epoch=max(latest + 1, (self.now - _UNIX_EPOCH) // timedelta(microseconds=1)),
            version=version,
            desired=Desired.STANDBY if waits else Desired.RUNNING,
            paced=paced,
            not_before=self.now + delay if delay else None,
            restarts=restarts,
        )
        self.decision.create(Task(metadata=metadata, spec=spec))
