"""Bringing a service's slots to its target version: canaries, then in place or by replacement.

Updates and drains share one budget of disruptions, `update.parallelism`.
"""

from collections import Counter
from collections.abc import Iterator

from covey.controllers.domain.indexes import grouping
from covey.controllers.domain.rollouts.delay import delays
from covey.controllers.domain.services.slot_index import SlotProblem, SlotState
from covey.controllers.domain.services.state import ServiceState, SlotTest
from covey.controllers.orchestration.service_slot import ServiceSlot, replaced_by
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Node, Task
from covey.schemas.manifest.capabilities import features_needed
from covey.schemas.manifest.constraints import unmet_constraint
from covey.schemas.manifest.diff import Effect
from covey.schemas.objects.task import Slot

WantedByOwnerAndNode = grouping(
    Task, lambda task: (task.metadata.owner_uid, task.node) if task.node and task.wanted else None
)


class ServicePass:
    """One decision about all of a service's slots. It may edit each of them once."""

    def __init__(self, state: ServiceState, decision: Decision, moment: Moment) -> None:
        self.state, self.decision, self._moment = state, decision, moment

    def budget(self) -> int:
        """How many more slots may be disrupted now."""
        state = self.state

        def is_moving(slot: SlotState) -> bool:
            # What a halted rollout broke will stay broken, and must not hold up a drain.
            broken = state.given_up and slot.trouble and slot.version == state.target
            return slot.paced and not broken

        busy = state.count(is_moving) - state.count_excused(is_moving)
        return state.service.spec.update.parallelism - busy

    def update_budget(self) -> int:
        """How many more slots may be updated now. What it adds to `budget` holds up no drain."""
        state = self.state

        def has_relapsed(slot: SlotState) -> bool:
            # A failing readiness check ends no task, so nothing else would stop the update.
            failing = slot.running and slot.trouble is SlotProblem.FAILING
            return failing and slot.version == state.target and not slot.paced

        waits = delays(state, self._moment.now)
        if waits.next_end:
            self.decision.wake(waits.next_end)
        relapsed = state.count(has_relapsed) - state.count_excused(has_relapsed)
        return (
            self.budget() - waits.running - (0 if state.deployment.spec.rollback_to else relapsed)
        )

    def editor(self, slot: Slot) -> ServiceSlot:
        return ServiceSlot(self.state, slot, self.decision, self._moment)

    def editors(self, test: SlotTest) -> Iterator[ServiceSlot]:
        """Lowest first, until the decision is full."""
        for slot in self.state.slots(test):
            if self.decision.full:
                return
            yield self.editor(slot)

    def wanted_on(self, node: str) -> list[Task]:
        index = self.state.view.index(WantedByOwnerAndNode)
        return list(index[self.state.service.metadata.uid, node].values())


def update(service_pass: ServicePass) -> None:
    state = service_pass.state
    if state.canarying and not (state.deployment.spec.paused or state.failing):
        _start_canaries(service_pass)
    elif state.rolling and not state.failing:
        _Update(service_pass).run()


def _start_canaries(service_pass: ServicePass) -> None:
    state, target = service_pass.state, service_pass.state.target
    missing = state.canaries_wanted - state.count(lambda slot: slot.surge_version == target)
    for slot in service_pass.editors(lambda slot: slot.surge_version is None):
        if missing <= 0:
            return
        may_surge = not slot.main or slot.may_surge(slot.main, target)
        if slot.open and slot.is_eligible(target) and may_surge:
            slot.start(target, surge=True)
            missing -= 1


class _Update:
    def __init__(self, service_pass: ServicePass) -> None:
        self._pass = service_pass
        self._state = service_pass.state
        self._target = service_pass.state.target
        self._spec = service_pass.state.spec(self._target)
        self._kept_on: Counter[str] = Counter()

    def run(self) -> None:
        state = self._state
        versions = {slot.version for slot, _ in state.slot_index.by_state()}
        effects = {v: state.effect(v) for v in versions if v and v != self._target}
        if not effects:
            return

        def unchanged(slot: SlotState) -> bool:
            return effects.get(slot.version or 0) is Effect.NONE and not slot.rejected

        def changed(slot: SlotState) -> bool:
            return slot.version in effects and not unchanged(slot)

        # These cost no availability, so they need none of the budget.
        for slot, task in self._movable(unchanged):
            if task.placement:
                slot.amend(task, version=self._target, restarts=None, edited_at=None)
            elif slot.open:
                self._move(slot, task, Effect.REPLACE, paced=task.spec.paced)
        for slot, task in self._movable(lambda slot: changed(slot) and not slot.ready):
            if slot.open and not state.held_up:
                self._move(slot, task, effects[task.spec.version], paced=task.spec.paced)

        budget = self._pass.update_budget()
        for slot, task in self._movable(lambda s: changed(s) and s.ready and not s.paced):
            if budget <= 0:
                return
            if slot.open and (slot.is_eligible(self._target) or self._may_leave_a_node()):
                self._move(slot, task, effects[task.spec.version], paced=True)
                budget -= 1

    def _may_leave_a_node(self) -> bool:
        """A global service leaves nodes in step, and only once it is ready on its new ones."""
        state = self._state

        def is_starting(slot: SlotState) -> bool:
            return slot.version == self._target and not slot.ready

        starting = state.count(is_starting) - state.count_excused(is_starting)
        leaving = any(s.stopping and not s.occupied for s, _ in state.slot_index.by_state())
        proved = state.count(lambda s: s.version == self._target and s.ready and not s.paced)
        return bool(proved) and not (starting or leaving or state.vacant_nodes())

    def _movable(self, test: SlotTest) -> Iterator[tuple[ServiceSlot, Task]]:
        for slot in self._pass.editors(test):
            if slot.main and not (slot.surge or slot.main.finished or slot.main.status.lost):
                yield slot, slot.main

    def _move(self, slot: ServiceSlot, task: Task, effect: Effect, *, paced: bool) -> None:
        target = self._target
        start_first = self._spec.update.order == "start-first" and task.serving
        if not slot.is_eligible(target):
            slot.vacate(f"version {target} does not run on this node")
        elif slot.give_up_if_spent(task, target):
            return
        elif effect is not Effect.REPLACE and task.node and self._may_stay(task.node):
            self._kept_on[task.node] += 1
            slot.amend(task, version=target, paced=paced, restarts=None, edited_at=slot.now)
        elif start_first and slot.may_surge(task, target):
            slot.start(target, surge=True, paced=True)
        else:
            slot.replace_safely(task, target, replaced_by(target), paced=paced)

    def _may_stay(self, name: str) -> bool:
        """Whether one more task on this node would meet the new placement rules and needs."""
        node, rules = self._state.view.get(Node, name), self._spec.placement
        if node is None or unmet_constraint(node, rules.constraints):
            return False
        if not features_needed(self._spec.task, for_run=False).issubset(node.status.features):
            return False  # An older agent would ignore part of the edit, and report success.
        if rules.max_per_node is None:
            return True
        updated = sum(task.spec.version == self._target for task in self._pass.wanted_on(name))
        return updated + self._kept_on[name] < rules.max_per_node
