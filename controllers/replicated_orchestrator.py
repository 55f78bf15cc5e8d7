"""The replicated orchestrator: a service's slots are the numbers 1 to `replicas`."""

from collections.abc import Iterable

from covey.bus.cache.view import View
from covey.controllers.orchestration.orchestrator import Orchestrator
from covey.controllers.orchestration.scale_down import scaled_down
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Mode, Service
from covey.schemas.objects.task import Slot


class ReplicatedOrchestrator(Orchestrator):
    name = "replicated-orchestrator"
    mode, slots_are_nodes = Mode.REPLICATED, False

    def slots(self, view: View, service: Service) -> range:
        return range(1, (service.spec.replicas or 0) + 1)

    def why_gone(
        self, view: View, service: Service, slot: Slot, decision: Decision, moment: Moment
    ) -> str | None:
        if slot in self.slots(view, service):
            return None
        return scaled_down(service.spec.replicas)

    def slots_affected(self, view: View, old: Service, new: Service) -> Iterable[Slot] | None:
        if old.rollout != new.rollout:
            return None
        fewer, more = sorted((old.spec.replicas or 0, new.spec.replicas or 0))
        return range(fewer + 1, more + 1)
