"""Which nodes a global service should be on."""

from collections.abc import Set
from typing import NamedTuple, Self

from covey.bus.cache.view import Index
from covey.schemas import Node, ServiceSpec
from covey.schemas.manifest.capabilities import NodeCapabilities
from covey.schemas.manifest.constraints import unmet_constraint

_REMEMBERED = 256


class Requirements(NamedTuple):
    """What a global service asks of a node before it starts a task there."""

    constraints: tuple[str, ...]
    capabilities: NodeCapabilities = NodeCapabilities()

    @classmethod
    def of(cls, spec: ServiceSpec, namespace: str | None) -> Self:
        return cls(spec.placement.constraints, NodeCapabilities.needed_by(spec.task, namespace))

    def met_by(self, node: Node) -> bool:
        return self.capabilities.offered_by(node) and not unmet_constraint(node, self.constraints)


class EligibleNodes(Index):
    """The open nodes that meet each set of requirements that has been asked about."""

    kinds = (Node,)

    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}
        self._answers: dict[Requirements, set[str]] = {}

    def __getitem__(self, wanted: Requirements) -> Set[str]:
        if wanted not in self._answers:
            if len(self._answers) == _REMEMBERED:
                del self._answers[next(iter(self._answers))]
            self._answers[wanted] = {
                name for name, node in self._nodes.items() if node.open and wanted.met_by(node)
            }
        return self._answers[wanted]

    def update(self, old: Node | None, new: Node | None) -> None:
        if old:
            del self._nodes[old.metadata.name]
            for names in self._answers.values():
                names.discard(old.metadata.name)
        if new:
            self._nodes[new.metadata.name] = new
            for wanted, names in self._answers.items():
                if new.open and wanted.met_by(new):
                    names.add(new.metadata.name)
