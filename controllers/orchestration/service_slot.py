"""A slot of a service: which version its next task runs, and how a task is replaced, and why."""

from datetime import datetime
from typing import Any

from covey.controllers.domain.restarts import next_restart
from covey.controllers.domain.rollouts.delay import delay_of
from covey.controllers.domain.rollouts.min_healthy import is_confirmed, proven_at
from covey.controllers.domain.services.state import ServiceState
from covey.controllers.domain.template_specs import is_fenced, min_healthy_of, template_spec
from covey.controllers.domain.volumes.shared import shared_holds
from covey.controllers.domain.volumes.slots import own_holds
from covey.controllers.orchestration.slot import SlotEditor
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Node, Task, TaskState
from covey.schemas.manifest.constraints import unmet_constraint
from covey.schemas.manifest.diff import Effect
from covey.schemas.objects.task import Slot

VOLUME_DELETED = "its volume was deleted"


def node_went_down(task: Task) -> str:
    return f"its node, {task.node}, went down"


def node_drained(task: Task) -> str:
    return f"its node, {task.node}, was drained"


def replaced_by(version: int) -> str:
    return f"it was replaced by version {version}"


def may_be_running(task: Task) -> bool:
    return task.status.state is TaskState.RUNNING or task.status.lost


class ServiceSlot(SlotEditor):
    def __init__(self, state: ServiceState, slot: Slot, decision: Decision, moment: Moment) -> None:
        super().__init__(state.view, state.service, slot, decision, moment)
        self.service_state = state

    def must_wait(self, replaces: str | None = None) -> bool:
        """A task that was stopped to make way for this one is not left without a successor."""
        earlier = next((task for task in self.tasks if task.metadata.uid == replaces), None)
        lost = earlier and (earlier.status.lost or earlier.status.state is TaskState.ORPHANED)
        return bool((lost or not replaces) and self.service_state.unmet_dependency)

    def start(self, version: int, **fields: Any) -> None:
        dependent = bool(self.service_state.spec(version).depends_on)
        rechecks = dependent and bool(self.tasks) and not fields.get("surge")
        super().start(version, rechecks=rechecks, **fields)

    def is_eligible(self, version: int) -> bool:
        """False for a global service's slot on a node that this version does not run on."""
        return self.node is None or self.service_state.requirements(version).met_by(self.node)

    def next_version(self, task: Task) -> int:
        """A slot that has moved to the target stays there, even if the rollout has since halted."""
        state = self.service_state
        if task.spec.version == state.target:
            return state.target
        version = (state.failing and state.deployment.spec.last_good) or state.launch_version
        return version if state.may_run(version) else task.spec.version

    def why_misplaced(self, task: Task) -> str | None:
        """The reason to retire a task whose node no longer suits it. None if it may stay."""
        node = self.node or self.view.get(Node, task.node or "")
        unmet = node and unmet_constraint(
            node, template_spec(self.view, task).placement.constraints
        )
        # A task that has a node is left alone, so that it can ride out the loss of a driver.
        if not (unmet or task.placement or self.is_eligible(task.spec.version)):
            unmet = "its need for drivers and permissions"
        return unmet and f"its node no longer meets {unmet}"

    def has_proved(self, task: Task) -> bool:
        """Whether its node has confirmed that it stayed ready for `minHealthy`."""
        min_healthy = min_healthy_of(self.view, task)
        return proven_at(task, min_healthy) is not None and is_confirmed(task, min_healthy)

    def updated_at(self, task: Task) -> datetime | None:
        """The `spec.updated_at` of a task that has just proved itself. It starts `update.delay`."""
        state = self.service_state
        delays = task.spec.paced and task.spec.version == state.target and delay_of(state)
        return self.now if delays else task.spec.updated_at

    def may_surge(self, task: Task, version: int) -> bool:
        """Whether a task of `version` may run beside this one."""
        spec = self.service_state.spec(version)
        fenced = is_fenced(template_spec(self.view, task)) or is_fenced(spec)
        return self.surge is None and not fenced and not spec.task.volume_names

    def is_pinned(self, task: Task, version: int) -> bool:
        """Whether volumes hold this task's successor of `version` to the same node."""
        own = own_holds(task.placement) and self.service_state.spec(version).task.volume_names
        return bool(own) or self.is_at_home(task, version)

    def is_at_home(self, task: Task, version: int) -> bool:
        """Whether a shared volume does, which holds all the other slots there too."""
        names = self.service_state.spec(version).task.shared_volume_names
        return any(name in names for name, _ in shared_holds(task))

    def is_canary(self, surge: Task) -> bool:
        return self.service_state.canarying and surge.spec.version == self.service_state.target

    def hand_over(self, main: Task, surge: Task, because: str, **fields: Any) -> None:
        """The surge task takes the main claim in the commit that retires its holder."""
        self.retire(main, because)
        self.amend(surge, surge=False, spent=self.spent(main), **fields)

    def spent(self, task: Task) -> int | None:
        """The `spec.spent` of the task that follows this one."""
        state, spent = self.service_state, task.spec.spent
        policy, deployment = template_spec(self.view, task).restart, state.deployment.spec
        if not (task.finished and (task.spec.gave_up or next_restart(task, policy) is None)):
            return spent
        for good in (deployment.automatic and state.target, deployment.last_good):
            if good and state.effect(task.spec.version, to=good) is not Effect.REPLACE:
                return max(good, spent or 0)
        return spent

    def give_up_if_spent(self, task: Task, version: int) -> bool:
        """Leave the slot empty if `version` has already run to its end here. True if it did."""
        spent = self.spent(task)
        if task.spec.surge or not self.service_state.is_spent(spent, version):
            return False
        retries, spent = self.service_state.service.rollout.retries, max(spent or 0, version)
        because = f"version {task.spec.version} was rolled back"
        self.retire(task, because, gave_up=True, retries=retries, spent=spent)
        return True

    def replace(self, task: Task, version: int, because: str, **fields: Any) -> None:
        """Stop first, then start. The slot's failure record lasts as long as its version."""
        if not self.give_up_if_spent(task, version):
            self.retire(task, because)
            self.start(version, after=task, **(self._inherited(task, version) | fields))

    def replace_safely(self, task: Task, version: int, because: str, **fields: Any) -> None:
        """Like `replace`, but a task that may be running stays until its successor is prepared."""
        if not may_be_running(task):
            self.replace(task, version, because, **fields)
        elif not self.give_up_if_spent(task, version):
            staging: dict[str, Any] = {"surge": True, "replaces": task.metadata.uid}
            self.start(version, **(self._inherited(task, version) | staging | fields))

    def _inherited(self, task: Task, version: int) -> dict[str, Any]:
        return {
            "surge": task.spec.surge,
            "paced": task.spec.paced,
            "restarts": task.spec.restarts if version == task.spec.version else None,
            "spent": self.spent(task),
        }
