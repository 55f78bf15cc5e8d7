"""Making, releasing and retiring the tasks of one slot, for an owner of any kind."""

from collections.abc import Container
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from covey.bus.cache.view import View
from covey.controllers.domain.indexes import TasksBySlot
from covey.controllers.domain.services.slot_index import SlotIndex
from covey.controllers.domain.template_specs import is_fenced, replaceable_at, template_spec
from covey.controllers.domain.volumes.slots import make_volumes
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Desired, Metadata, Node, NodeState, ServiceVersion, Task
from covey.schemas.objects.kinds import Stored
from covey.schemas.objects.metadata import Owner, object_key, owner_key
from covey.schemas.objects.service import version_name
from covey.schemas.objects.task import Slot, TaskSpec, epoch_at


def retire(
    task: Task, desired: Desired, because: str, decision: Decision, now: datetime, **fields: Any
) -> None:
    """Stop wanting a task. One that was retired before keeps its time and reason."""
    if task.wanted:
        fields |= {"retired_at": now, "retired_because": because}
    decision.update(task, spec=replace(task.spec, desired=desired, **fields))


class SlotEditor:
    """Adds its writes to `decision`. Its attributes show the slot as it was before them.

    The view must hold tasks, nodes, versions and volumes. A slot that is a node's name has its
    tasks on that node.
    """

    def __init__(
        self, view: View, owner: Stored, slot: Slot, decision: Decision, moment: Moment
    ) -> None:
        self.view, self.slot, self.decision, self.now = view, slot, decision, moment.now
        self._moment, self._kind, self._owner = moment, type(owner).__name__, owner.metadata
        own_slots = view.index(SlotIndex)[self._owner.uid]
        self.main, self.surge, self.gave_up, _ = own_slots.occupants(slot)
        key = owner_key(self._kind, self._owner.namespace, self._owner.name)
        self.tasks = view.index(TasksBySlot)[key, slot].values()
        """Every task of the slot, those of a deleted owner of the same name included."""
        self.node = view.get(Node, slot) if isinstance(slot, str) else None

    @property
    def open(self) -> bool:
        """False for a node's slot while that node takes no new tasks."""
        return self.node is None or self.node.open

    @property
    def node_down(self) -> bool:
        return self.node is not None and self.node.status.state is NodeState.DOWN

    def must_wait(self, replaces: str | None = None) -> bool:
        """Whether its owner holds a new task at standby. `replaces` is as in a task's spec."""
        return False

    def on_draining_node(self, task: Task) -> bool:
        return self._drain_by(task) is not None

    def past_drain_deadline(self, task: Task) -> bool:
        deadline = self._drain_by(task)
        return deadline is not None and self.decision.due(deadline, self.now)

    def _drain_by(self, task: Task) -> datetime | None:
        node = self.view.get(Node, task.node or "")
        return node.spec.drain_by if node else None

    def is_replaceable(self, lost: Task) -> bool:
        """Whether its disconnect policy lets another task start although this one may still run."""
        at = replaceable_at(lost, template_spec(self.view, lost))
        return at is not None and self.decision.due(at, self.now)

    def clear_to_start(self, version: int, *, but: Container[str] = (), node: str = "") -> bool:
        """Whether each earlier task has ended, or is lost and its policy allows a replacement.

        `but` holds the uids of tasks to overlook. `node` is where the new task has been placed.
        """
        clear = True
        for task in self.tasks:
            if task.finished or task.metadata.uid in but:
                continue
            if self._is_fenced(version) or task.node == node:
                return False
            if not task.wanted:
                clear &= self._is_out_of_the_way(task)
        return clear

    def _is_fenced(self, version: int) -> bool:
        owner = self._owner
        key = object_key(owner.namespace, version_name(owner.name, owner.uid, version))
        return is_fenced(self.view.all(ServiceVersion)[key].spec)

    def _is_out_of_the_way(self, retired: Task) -> bool:
        return retired.spec.replaces is not None or self.is_replaceable(retired)

    def start(
        self,
        version: int,
        *,
        after: Task | None = None,
        delay: timedelta = timedelta(),
        **fields: Any,
    ) -> None:
        """Create the slot's next task, at standby if it must wait. `fields` go into its spec.

        `after` is a task that this same decision retires.
        """
        owner, slot = self._owner, self.slot
        waits = bool(delay or fields.get("replaces")) or not self.clear_to_start(version)
        waits |= self.must_wait()
        waits |= bool(after and not (after.finished or self._is_out_of_the_way(after)))
        latest = max((task.spec.epoch for task in self.tasks), default=0)
        uid = self._moment.new_uid()
        metadata = Metadata(
            name=f"{owner.name}-{slot}-{uid[:8]}",
            namespace=owner.namespace,
            uid=uid,
            owner=Owner(kind=self._kind, name=owner.name, uid=owner.uid),
            created_at=self.now,
        )
        spec = TaskSpec(
            service=owner.name,
            slot=slot if isinstance(slot, int) else None,
            node=slot if isinstance(slot, str) else None,
            epoch=max(latest + 1, epoch_at(self.now)),
            version=version,
            desired=Desired.STANDBY if waits else Desired.RUNNING,
            not_before=self.now + delay if delay else None,
            **fields,
        )
        self.decision.create(Task(metadata=metadata, spec=spec))

    def release(self, task: Task) -> bool:
        """Let a task at standby run, if its time has come. Returns whether it was at standby."""
        if task.spec.desired is not Desired.STANDBY:
            return False
        due = self.decision.due(task.spec.not_before or self.now, self.now)
        due = due and not self.must_wait(task.spec.replaces)
        itself, node = [task.metadata.uid], task.node or ""
        if due and self.clear_to_start(task.spec.version, but=itself, node=node):
            if task.staged:  # It claims its ports from here on, and only its end frees them.
                self.decision.guard(task, "placement", "status")
            self.amend(task, desired=Desired.RUNNING, replaces=None)
            make_volumes(self.view, task, task.placement, self.decision, self.now)
        return True

    def amend(self, task: Task, **fields: Any) -> None:
        self.decision.update(task, spec=replace(task.spec, **fields))

    def retire(self, task: Task, because: str, **fields: Any) -> None:
        """Stop a task, and keep it as the slot's history."""
        retire(task, Desired.SHUTDOWN, because, self.decision, self.now, **fields)

    def vacate(self, because: str) -> None:
        """Remove the slot's tasks and its history."""
        for task in self.tasks:
            if task.spec.desired is not Desired.REMOVE:
                retire(task, Desired.REMOVE, because, self.decision, self.now)
