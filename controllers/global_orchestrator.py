"""The global orchestrator: a service's slots are the nodes."""

from collections.abc import Iterable, Iterator

from covey.bus.cache.interest import Interest
from covey.bus.cache.view import View
from covey.controllers.domain.indexes import TasksByNode
from covey.controllers.domain.services.watches import ServicesByMode
from covey.controllers.orchestration.orchestrator import Key, Orchestrator
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Mode, Node, Service, Task
from covey.schemas.objects.task import Slot


class GlobalOrchestrator(Orchestrator):
    name = "global-orchestrator"
    mode, slots_are_nodes = Mode.GLOBAL, True

    def interest(self, task: Task) -> Interest:
        return Interest.EVERYTHING if self.service_of(task) else Interest.PLACEMENT

    def slots(self, view: View, service: Service) -> Iterable[str]:
        return view.all(Node)

    def why_gone(
        self, view: View, service: Service, slot: Slot, decision: Decision, moment: Moment
    ) -> str | None:
        node = view.get(Node, str(slot))
        if node is None:
            return "its node was deleted"
        # A drain stops global tasks last, since the others may depend on them.
        if (deadline := node.spec.drain_by) and (
            decision.due(deadline, moment.now) or not self._runs_others(view, node)
        ):
            return "its node was drained"
        return None

    def keys_for_foreign_task(self, view: View, task: Task) -> Iterable[Key]:
        node = view.get(Node, task.node or "")
        return self.keys_for_node(view, node.metadata.name) if node and node.spec.drain_by else ()

    def keys_for_node(self, view: View, node: str) -> Iterator[Key]:
        for service in view.index(ServicesByMode)[self.mode].values():
            yield Key(service.metadata.key, node)
            yield Key(service.metadata.key)

    def _runs_others(self, view: View, node: Node) -> bool:
        tasks = view.index(TasksByNode)[node.metadata.name].values()
        return any(not (task.finished or self.service_of(task)) for task in tasks)
