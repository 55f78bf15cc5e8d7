"""Disruptions that can wait: updates and drains share one budget, `update.parallelism`."""

from collections.abc import Iterator

from covey.bus.cache.view import Grouping
from covey.controllers.domain.services.slot_index import SlotState
from covey.controllers.domain.services.state import ServiceState, SlotTest
from covey.controllers.orchestration.slot import SlotEditor
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Task
from covey.schemas.objects.task import Slot


class WantedByOwnerAndNode(Grouping[tuple[str, str], Task]):
    kinds = (Task,)

    def group_of(self, task: Task) -> tuple[str, str] | None:
        return (task.metadata.owner_uid, task.node) if task.node and task.wanted else None


class ServicePass:
    """One look at all of a service's slots. Each may be edited once in it."""

    def __init__(self, standing: ServiceState, decision: Decision, moment: Moment) -> None:
        self.standing, self.decision, self._moment = standing, decision, moment

    def budget(self) -> int:
        """How many more slots may be disrupted now."""
        standing = self.standing

        def is_moving(slot: SlotState) -> bool:
            # What a halted rollout broke will stay broken, and must not hold up a drain.
            broken = standing.given_up and slot.trouble and slot.version == standing.target
            return slot.paced and not broken

        busy = standing.count(is_moving) - standing.count_excused(is_moving)
        return standing.service.spec.update.parallelism - busy

    def editor(self, slot: Slot) -> SlotEditor:
        return SlotEditor(self.standing, slot, self.decision, self._moment)

    def editors(self, test: SlotTest) -> Iterator[SlotEditor]:
        """Lowest first, for as long as the decision has room."""
        for slot in self.standing.slots(test):
            if self.decision.full:
                return
            yield self.editor(slot)

    def wanted_on(self, node: str) -> list[Task]:
        index = self.standing.view.index(WantedByOwnerAndNode)
        return list(index[self.standing.service.metadata.uid, node].values())
