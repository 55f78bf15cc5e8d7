"""The few things that an orchestrator can do to a slot. Nothing else writes a task's spec."""

from collections.abc import Container
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from covey.controllers.domain.disconnect import is_fenced, replaceable_at
from covey.controllers.domain.indexes import TasksBySlot
from covey.controllers.domain.restarts import next_restart
from covey.controllers.domain.rollouts.min_healthy import is_confirmed, proven_at
from covey.controllers.domain.services.state import ServiceState, spec_of
from covey.controllers.domain.volumes.slots import make_volumes
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Desired, Metadata, Node, NodeState, Task, TaskState
from covey.schemas.manifest.constraints import unmet_constraint
from covey.schemas.manifest.diff import Effect
from covey.schemas.objects.task import Restarts, Slot, TaskSpec, epoch_at


def retire(
    task: Task, desired: Desired, because: str, decision: Decision, now: datetime, **fields: Any
) -> None:
    """Stop wanting a task. One that was retired before keeps its time and reason."""
    if task.wanted:
        fields |= {"retired_at": now, "retired_because": because}
    decision.update(task, spec=replace(task.spec, desired=desired, **fields))


def may_be_at_work(task: Task) -> bool:
    return task.status.state is TaskState.RUNNING or task.status.lost


class SlotEditor:
    def __init__(self, state: ServiceState, slot: Slot, decision: Decision, moment: Moment) -> None:
        self.service_state = state
        self.view = state.view
        self.slot = slot
        self.decision = decision
        self.now = moment.now
        self._moment = moment
        self.main, self.surge, self.gave_up, _ = state.slot_index.occupants(slot)
        self.tasks = self.view.index(TasksBySlot)[state.service.metadata.key, slot].values()
        """Every task of the slot, those of a deleted service of the same name included."""
        self._own_node = self.view.get(Node, slot) if isinstance(slot, str) else None

    @property
    def open(self) -> bool:
        """False for a global service's slot on a node that takes no new tasks."""
        return self._own_node is None or self._own_node.open

    @property
    def node_down(self) -> bool:
        return self._own_node is not None and self._own_node.status.state is NodeState.DOWN

    def belongs(self, version: int) -> bool:
        """False for a global service's slot on a node that this version does not run on."""
        node = self._own_node
        return node is None or self.service_state.requirements(version).met_by(node)

    def next_version(self, task: Task) -> int:
        """A slot that has moved to the target stays there, even if the rollout has since halted."""
        state = self.service_state
        if task.spec.version == state.target:
            return state.target
        return (state.failing and state.deployment.spec.last_good) or state.launch_version

    def broken_constraint(self, task: Task) -> str | None:
        node = self._own_node or self.view.get(Node, task.node or "")
        unmet = node and unmet_constraint(node, spec_of(self.view, task).placement.constraints)
        # A task that has a node is left alone, so that it can ride out the loss of a driver.
        if not (unmet or task.placement or self.belongs(task.spec.version)):
            return "its need for drivers and permissions"
        return unmet

    def must_leave(self, surge: Task) -> bool:
        """Whether a slot's second task is of no use where it is."""
        return bool(
            surge.status.lost or self.on_draining_node(surge) or self.broken_constraint(surge)
        )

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
        at = replaceable_at(lost, spec_of(self.view, lost))
        return at is not None and self.decision.due(at, self.now)

    def has_proved(self, task: Task) -> bool:
        min_healthy = spec_of(self.view, task).update.min_healthy
        return proven_at(task, min_healthy) is not None and is_confirmed(task, min_healthy)

    def may_surge(self, task: Task, version: int) -> bool:
        """Whether a task of `version` may run beside this one."""
        spec = self.service_state.spec(version)
        fenced = is_fenced(spec_of(self.view, task)) or is_fenced(spec)
        return self.surge is None and not fenced and not spec.task.volume_names

    def is_pinned(self, task: Task, version: int) -> bool:
        """Whether volumes hold this task's successor of `version` to the same node."""
        holds = task.placement and task.placement.volumes
        return bool(holds and self.service_state.spec(version).task.volume_names)

    def is_canary(self, surge: Task) -> bool:
        return self.service_state.canarying and surge.spec.version == self.service_state.target

    def clear_to_start(self, version: int, *, but: Container[str] = (), node: str = "") -> bool:
        """Whether each earlier task has ended, or is lost and its policy allows a replacement.

        `but` holds the uids of tasks to overlook. `node` is where the new task has been placed.
        """
        clear = True
        for task in self.tasks:
            if task.finished or task.metadata.uid in but:
                continue
            if is_fenced(self.service_state.spec(version)) or task.node == node:
                return False
            if not task.wanted:
                clear &= self._is_out_of_the_way(task)
        return clear

    def _is_out_of_the_way(self, retired: Task) -> bool:
        return retired.spec.replaces is not None or self.is_replaceable(retired)

    def release(self, task: Task) -> bool:
        """Let a task at standby run, if its time has come. Returns whether it was at standby."""
        if task.spec.desired is not Desired.STANDBY:
            return False
        due = self.decision.due(task.spec.not_before or self.now, self.now)
        itself, node = [task.metadata.uid], task.node or ""
        if due and self.clear_to_start(task.spec.version, but=itself, node=node):
            if task.staged:  # It claims its ports from here on, and only its end frees them.
                self.decision.guard(task, "placement", "status")
            self.amend(task, desired=Desired.RUNNING, replaces=None)
            make_volumes(self.view, task, task.placement, self.decision, self.now)
        return True

    def hand_over(self, main: Task, surge: Task, because: str, **fields: Any) -> None:
        """The surge task takes the main claim in the commit that retires its holder."""
        self.retire(main, because)
        self.amend(surge, surge=False, spent=self.spent(main), **fields)

    def spent(self, task: Task) -> int | None:
        """The `spec.spent` of the task that follows this one."""
        state, spent = self.service_state, task.spec.spent
        policy, deployment = spec_of(self.view, task).restart, state.deployment.spec
        if not (task.finished and (task.spec.gave_up or next_restart(task, policy) is None)):
            return spent
        for good in (deployment.automatic and state.target, deployment.last_good):
            if good and state.effect(task.spec.version, to=good) is not Effect.REPLACE:
                return max(good, spent or 0)
        return spent

    def stays_empty(self, task: Task, version: int) -> bool:
        """Give the slot up, if its next task would run again what has run to its end."""
        spent = self.spent(task)
        if task.spec.surge or not self.service_state.is_spent(spent, version):
            return False
        retries, spent = self.service_state.service.rollout.retries, max(spent or 0, version)
        because = f"version {task.spec.version} was rolled back"
        self.retire(task, because, gave_up=True, retries=retries, spent=spent)
        return True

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
        if not self.stays_empty(task, version):
            self.retire(task, because)
            self.start(version, after=task, **(self._carried(task, version) | fields))

    def replace_safely(self, task: Task, version: int, because: str, **fields: Any) -> None:
        """The same, but a task that may be at work stays until its replacement is prepared."""
        if not may_be_at_work(task):
            self.replace(task, version, because, **fields)
        elif not self.stays_empty(task, version):
            staging: dict[str, Any] = {"surge": True, "replaces": task.metadata.uid}
            self.start(version, **(self._carried(task, version) | staging | fields))

    def _carried(self, task: Task, version: int) -> dict[str, Any]:
        return {
            "surge": task.spec.surge,
            "paced": task.spec.paced,
            "restarts": task.spec.restarts if version == task.spec.version else None,
            "spent": self.spent(task),
        }

    def start(
        self,
        version: int,
        *,
        after: Task | None = None,
        delay: timedelta = timedelta(),
        surge: bool = False,
        paced: bool = False,
        restarts: Restarts | None = None,
        replaces: str | None = None,
        spent: int | None = None,
    ) -> None:
        """Create the slot's next task. `after` is a task that this same decision retires."""
        service, slot = self.service_state.service, self.slot
        waits = bool(delay or replaces) or not self.clear_to_start(version)
        waits |= bool(after and not (after.finished or self._is_out_of_the_way(after)))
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
            epoch=max(latest + 1, epoch_at(self.now)),
            version=version,
            desired=Desired.STANDBY if waits else Desired.RUNNING,
            surge=surge,
            paced=paced,
            not_before=self.now + delay if delay else None,
            restarts=restarts,
            replaces=replaces,
            spent=spent,
        )
        self.decision.create(Task(metadata=metadata, spec=spec))
