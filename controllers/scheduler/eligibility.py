"""The filters that no task's exit can satisfy. `Directory.eligible` applies them all at once."""

from collections.abc import Sequence

from ...schemas import Node, NodeState
from ...schemas.constraints import unmet_constraint
from ...schemas.task import Cause
from .draft import Draft
from .filters import Filter
from .wording import listing, subject


class Constraints(Filter):
    cause = Cause.CONSTRAINT

    def refuses(self, node: str) -> bool:
        return self._unmet(node) is not None

    def need(self) -> str:
        return f"a node where {listing(self.draft.needs.rules.constraints)}"

    def shortfall(self, refused: Sequence[str]) -> str:
        failing: dict[str | None, list[str]] = {}
        for node in refused:
            failing.setdefault(self._unmet(node), []).append(node)
        if len(self.draft.needs.rules.constraints) == 1:
            return f"{subject(refused, 'does', 'do')} not match"
        return listing([f'{subject(nodes, "fails", "fail")} "{c}"' for c, nodes in failing.items()])

    def summary(self, refused: Sequence[str]) -> str:
        return f"{subject(refused, 'fails', 'fail')} its constraints"

    def _unmet(self, node: str) -> str | None:
        return unmet_constraint(self.draft.nodes[node], self.draft.needs.rules.constraints)


class Open(Filter):
    cause = Cause.NO_NODE

    def refuses(self, node: str) -> bool:
        return not self.draft.nodes[node].open

    def need(self) -> str:
        return "a node that takes new tasks"

    def shortfall(self, refused: Sequence[str]) -> str:
        closed: dict[str, list[str]] = {}
        for node in refused:
            closed.setdefault(closure(self.draft.nodes[node]), []).append(node)
        return listing([f"{subject(closed[how], 'is', 'are')} {how}" for how in sorted(closed)])


def closure(node: Node) -> str:
    return NodeState.DOWN if node.status.state is NodeState.DOWN else node.spec.availability


class Driver(Filter):
    cause = Cause.DRIVER

    def __init__(self, draft: Draft, driver: str) -> None:
        super().__init__(draft)
        self._driver = driver

    def refuses(self, node: str) -> bool:
        return self._driver not in self.draft.nodes[node].status.drivers

    def need(self) -> str:
        return f"the {self._driver} driver"

    def shortfall(self, refused: Sequence[str]) -> str:
        return f"{subject(refused, 'lacks', 'lack')} it"

    def summary(self, refused: Sequence[str]) -> str:
        return f"{subject(refused, 'lacks', 'lack')} {self.need()}"

    def advice(self) -> str:
        return self.draft.needs.abilities.advice


class Allowed(Filter):
    cause = Cause.PERMISSION

    def __init__(self, draft: Draft, permission: str) -> None:
        super().__init__(draft)
        self._permission = permission

    def refuses(self, node: str) -> bool:
        return self._permission not in self.draft.nodes[node].status.allows

    def need(self) -> str:
        return f"a node that allows {self._permission}"

    def shortfall(self, refused: Sequence[str]) -> str:
        return f"{subject(refused, 'does', 'do')} not"

    def summary(self, refused: Sequence[str]) -> str:
        return f"{self.shortfall(refused)} allow {self._permission}"

    def advice(self) -> str:
        return self.draft.needs.abilities.advice


def eligibility_filters(draft: Draft) -> list[Filter]:
    drivers, permissions = draft.needs.abilities
    return [
        Constraints(draft),
        Open(draft),
        *(Driver(draft, driver) for driver in sorted(drivers)),
        *(Allowed(draft, permission) for permission in sorted(permissions)),
    ]
