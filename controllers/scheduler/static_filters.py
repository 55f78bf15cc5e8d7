"""The filters that no task's exit can satisfy. `Directory.eligible` applies them all at once."""

from collections.abc import Sequence

from covey.controllers.scheduler.filters import Filter, listing, subject
from covey.controllers.scheduler.state import SchedulingState
from covey.schemas import Node, NodeState
from covey.schemas.manifest.capabilities import (
    Permission,
    Restriction,
    grants_of,
    grants_on,
    restrictions_on,
)
from covey.schemas.manifest.constraints import unmet_constraint
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.objects.node import Availability
from covey.schemas.objects.task import Cause

OUT_OF_DISK = "out of disk space"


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
    """Why a node takes no tasks, as it would follow "is"."""
    if node.status.state is NodeState.DOWN:
        return NodeState.DOWN
    active = node.spec.availability is Availability.ACTIVE
    return OUT_OF_DISK if active and node.disk_full else node.spec.availability


class Ability(Filter):
    """Something that a node's agent offers. The advice covers all that the task needs of one."""

    def advice(self) -> str:
        nodes, needs = self.draft.nodes, self.draft.needs
        named = [nodes[self.draft.pinned_to]] if self.draft.pinned_to else nodes.values()
        return needs.abilities.advice_for(
            node
            for node in named
            if node.open and not unmet_constraint(node, needs.rules.constraints)
        )


class Driver(Ability):
    cause = Cause.DRIVER

    def __init__(self, draft: SchedulingState, driver: str) -> None:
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


class Allowed(Ability):
    cause = Cause.PERMISSION

    def __init__(self, draft: SchedulingState, permission: Permission) -> None:
        super().__init__(draft)
        self._permission = permission
        self._namespace = namespace = draft.needs.abilities.namespace
        whose = "" if namespace == DEFAULT_NAMESPACE else f" in the namespace {namespace}"
        self._what = f"{permission}{whose}"

    def refuses(self, node: str) -> bool:
        allows = grants_on(self.draft.nodes[node].status)
        return not any(grant in allows for grant in grants_of(self._permission, self._namespace))

    def need(self) -> str:
        return f"a node that allows {self._what}"

    def shortfall(self, refused: Sequence[str]) -> str:
        return f"{subject(refused, 'does', 'do')} not"

    def summary(self, refused: Sequence[str]) -> str:
        return f"{self.shortfall(refused)} allow {self._what}"


class Enforced(Ability):
    cause = Cause.DRIVER

    def __init__(self, draft: SchedulingState, restriction: Restriction) -> None:
        super().__init__(draft)
        self._restriction = restriction

    def refuses(self, node: str) -> bool:
        return self._restriction not in restrictions_on(self.draft.nodes[node].status)

    def need(self) -> str:
        return f"a node that enforces {self._restriction} on processes"

    def shortfall(self, refused: Sequence[str]) -> str:
        return f"{subject(refused, 'does', 'do')} not"

    def summary(self, refused: Sequence[str]) -> str:
        return f"{self.shortfall(refused)} enforce {self._restriction}"


def eligibility_filters(draft: SchedulingState) -> list[Filter]:
    abilities = draft.needs.abilities
    return [
        Constraints(draft),
        Open(draft),
        *(Driver(draft, driver) for driver in sorted(abilities.drivers)),
        *(Allowed(draft, permission) for permission in sorted(abilities.permissions)),
        *(Enforced(draft, restriction) for restriction in sorted(abilities.restrictions)),
    ]
