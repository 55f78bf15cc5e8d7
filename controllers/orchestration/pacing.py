"""Disruptions that can wait: updates and drains share one budget, `update.parallelism`."""

from collections.abc import Iterator

from ...bus.view import Grouping
from ...schemas import Availability, Mode, Task
from ..rules.maintenance import ClosedNodes
from ..rules.readiness import early_failure
from ..rules.standing import SlotTest, Standing
from ..runtime.decision import Decision, Moment
from .editor import SlotEditor


class WantedByOwnerAndNode(Grouping[tuple[str, str], Task]):
    kinds = (Task,)

    def group_of(self, task: Task) -> tuple[str, str] | None:
        return (task.metadata.owner_uid, task.node) if task.node and task.wanted else None


class Pacer:
    """One pass over a service. A slot is edited at most once in it."""

    def __init__(self, standing: Standing, decision: Decision, moment: Moment) -> None:
        self._standing, self._decision, self._moment = standing, decision, moment

    def run(self) -> None:
        self._drain()
        if not self._decision.changes:
            self._update()

    def _budget(self) -> int:
        standing = self._standing
        busy = standing.count(lambda slot: slot.paced) - standing.count_excused(lambda s: s.paced)
        return standing.service.spec.update.parallelism - busy

    def _editor(self, task: Task) -> SlotEditor:
        return SlotEditor(self._standing, task.slot, self._decision, self._moment)

    def _drain(self) -> None:
        tasks = sorted(self._on_draining_nodes(), key=lambda task: task.spec.slot or 0)
        budget = self._budget() if tasks else 0
        for task in tasks:
            slot = self._editor(task)
            if self._decision.full or slot.surge:
                continue
            version, because = slot.next_version(task), f"its node, {task.node}, was drained"
            if not task.serving or slot.past_drain_deadline(task):
                slot.replace(task, version, because)
            elif task.spec.paced or budget > 0:
                budget -= not task.spec.paced
                if slot.may_surge(task, version):
                    slot.start(version, surge=True, paced=True)
                else:
                    slot.replace(task, version, because, paced=True)

    def _on_draining_nodes(self) -> Iterator[Task]:
        """Global tasks do not move. Healing sees to a task that has ended or is lost."""
        view, service = self._standing.view, self._standing.service
        if service.spec.mode is Mode.GLOBAL:
            return
        for node in view.index(ClosedNodes)[Availability.DRAINING].values():
            here = view.index(WantedByOwnerAndNode)[service.metadata.uid, node.metadata.name]
            for task in here.values():
                surplus = (task.spec.slot or 0) > (service.spec.replicas or 0)
                if not (task.spec.surge or task.finished or task.status.lost or surplus):
                    yield task

    def _update(self) -> None:
        standing, target = self._standing, self._standing.target
        outdated = {state.version for state, _ in standing.census.by_state()} - {target, None}
        if not outdated or not standing.rolling:
            return
        # The watcher may be slow or dead. A version that is already failing spreads no further.
        running = not standing.deployment.status.state.finished
        if running and early_failure(standing.view, standing.service):
            return
        unchanged = {v for v in outdated if v and standing.spec(v) == standing.spec(target)}
        changed = outdated - unchanged

        # These cost no availability, so they need none of the budget.
        for slot, task in self._movable(lambda slot: slot.version in unchanged):
            if task.placement:
                slot.amend(task, version=target, restarts=None)
            elif slot.open:
                self._replace(slot, task, paced=task.spec.paced)
        for slot, task in self._movable(lambda slot: slot.version in changed and not slot.ready):
            if slot.open:
                self._replace(slot, task, paced=task.spec.paced)

        budget = self._budget()
        for slot, task in self._movable(lambda s: s.version in changed and s.ready and not s.paced):
            if budget <= 0:
                return
            if slot.open:
                self._replace(slot, task, paced=True)
                budget -= 1

    def _movable(self, test: SlotTest) -> Iterator[tuple[SlotEditor, Task]]:
        for name in self._standing.slots(test):
            if self._decision.full:
                return
            slot = SlotEditor(self._standing, name, self._decision, self._moment)
            if slot.main and not (slot.surge or slot.main.finished or slot.main.status.lost):
                yield slot, slot.main

    def _replace(self, slot: SlotEditor, task: Task, *, paced: bool) -> None:
        target = self._standing.target
        if slot.belongs(target):
            slot.replace(task, target, f"it was replaced by version {target}", paced=paced)
        else:
            slot.vacate(f"version {target} does not run on this node")
