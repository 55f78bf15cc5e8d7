"""The global orchestrator: a service's slots are the nodes."""

from collections.abc import Iterable, Iterator

from ..bus.view import View
from ..schemas import Mode, Node, Service
from ..schemas.task import Slot
from .orchestration.orchestrator import Key, Orchestrator


class GlobalOrchestrator(Orchestrator):
    name = "global-orchestrator"
    mode = Mode.GLOBAL

    def slots(self, view: View, service: Service) -> Iterable[str]:
        return view.all(Node)

    def why_gone(self, view: View, service: Service, slot: Slot) -> str | None:
        return None if slot in view.all(Node) else "its node was deleted"

    def keys_for_node(self, view: View, node: str) -> Iterator[Key]:
        for service in self.services(view):
            yield Key(service.metadata.key, node)
            yield Key(service.metadata.key)
