"""Which nodes a global service should be on."""

from collections.abc import Set

from ...bus.view import Index
from ...schemas import Node
from ...schemas.constraints import unmet_constraint

_REMEMBERED = 256


def _is_eligible(node: Node, constraints: tuple[str, ...]) -> bool:
    """Whether a global service with these constraints should start a task here."""
    return node.open and unmet_constraint(node, constraints) is None


class EligibleNodes(Index):
    """The eligible nodes for each set of constraints that has been asked about."""

    kinds = (Node,)

    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}
        self._answers: dict[tuple[str, ...], set[str]] = {}

    def __getitem__(self, constraints: tuple[str, ...]) -> Set[str]:
        if constraints not in self._answers:
            if len(self._answers) == _REMEMBERED:
                del self._answers[next(iter(self._answers))]
            self._answers[constraints] = {
                name for name, node in self._nodes.items() if _is_eligible(node, constraints)
            }
        return self._answers[constraints]

    def update(self, old: Node | None, new: Node | None) -> None:
        if old:
            del self._nodes[old.metadata.name]
            for names in self._answers.values():
                names.discard(old.metadata.name)
        if new:
            self._nodes[new.metadata.name] = new
            for constraints, names in self._answers.items():
                if _is_eligible(new, constraints):
                    names.add(new.metadata.name)
