"""The filters that no task's exit can satisfy. `NodeIndex.eligible` applies them all at once."""

from collections.abc import Sequence

from covey.controllers.scheduler.filters import Filter, and_list, nodes_phrase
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


class Constraints(Filter):
    cause = Cause.CONSTRAINT

    def refuses(self, node: str) -> bool:
        return self._unmet(node) is not None

    def need(self) -> str:
        return f"a node where {and_list(self.state.requests.rules.constraints)}"

    def shortfall(self, refused: Sequence[str]) -> str:
        failing: dict[str | None, list[str]] = {}
        for node in refused:
            failing.setdefault(self._unmet(node), []).append(node)
        if len(self.state.requests.rules.constraints) == 1:
            return f"{nodes_phrase(refused, 'does', 'do')} not match"
        return and_list(
            [f'{nodes_phrase(nodes, "fails", "fail")} "{c}"' for c, nodes in failing.items()]
        )

    def summary(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'fails', 'fail')} its constraints"

    def _unmet(self, node: str) -> str | None:
        return unmet_constraint(self.state.nodes[node], self.state.requests.rules.constraints)


class Open(Filter):
    cause = Cause.NO_NODE

    def refuses(self, node: str) -> bool:
        return not self.state.nodes[node].open

    def need(self) -> str:
        return "a node that takes new tasks"

    def shortfall(self, refused: Sequence[str]) -> str:
        closed: dict[str, list[str]] = {}
        for node in refused:
            closed.setdefault(closed_because(self.state.nodes[node]), []).append(node)
        return and_list(
            [f"{nodes_phrase(closed[how], 'is', 'are')} {how}" for how in sorted(closed)]
        )


def closed_because(node: Node) -> str:
    """Why a node takes no tasks, as it would follow "is"."""
    if node.status.state is NodeState.DOWN:
        return NodeState.DOWN
    active = node.spec.availability is Availability.ACTIVE
    return "out of disk space" if active and node.disk_full else node.spec.availability


class Capability(Filter):
    """Something that a node's agent offers. The advice covers every capability that is missing."""

    def advice(self) -> str:
        nodes, requests = self.state.nodes, self.state.requests
        named = [nodes[self.state.pinned_to]] if self.state.pinned_to else nodes.values()
        return requests.capabilities.advice_for(
            node
            for node in named
            if node.open and not unmet_constraint(node, requests.rules.constraints)
        )


class Driver(Capability):
    cause = Cause.DRIVER

    def __init__(self, state: SchedulingState, driver: str) -> None:
        super().__init__(state)
        self._driver = driver

    def refuses(self, node: str) -> bool:
        return self._driver not in self.state.nodes[node].status.drivers

    def need(self) -> str:
        return f"the {self._driver} driver"

    def shortfall(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'lacks', 'lack')} it"

    def summary(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'lacks', 'lack')} {self.need()}"


class Allowed(Capability):
    cause = Cause.PERMISSION

    def __init__(self, state: SchedulingState, permission: Permission) -> None:
        super().__init__(state)
        self._permission = permission
        self._namespace = namespace = state.requests.capabilities.namespace
        whose = "" if namespace == DEFAULT_NAMESPACE else f" in the namespace {namespace}"
        self._what = f"{permission}{whose}"

    def refuses(self, node: str) -> bool:
        allows = grants_on(self.state.nodes[node].status)
        return not any(grant in allows for grant in grants_of(self._permission, self._namespace))

    def need(self) -> str:
        return f"a node that allows {self._what}"

    def shortfall(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'does', 'do')} not"

    def summary(self, refused: Sequence[str]) -> str:
        return f"{self.shortfall(refused)} allow {self._what}"


class Enforced(Capability):
    cause = Cause.DRIVER

    def __init__(self, state: SchedulingState, restriction: Restriction) -> None:
        super().__init__(state)
        self._restriction = restriction

    def refuses(self, node: str) -> bool:
        return self._restriction not in restrictions_on(self.state.nodes[node].status)

    def need(self) -> str:
        return f"a node that enforces {self._restriction} on processes"

    def shortfall(self, refused: Sequence[str]) -> str:
        return f"{nodes_phrase(refused, 'does', 'do')} not"

    def summary(self, refused: Sequence[str]) -> str:
        return f"{self.shortfall(refused)} enforce {self._restriction}"


def eligibility_filters(state: SchedulingState) -> list[Filter]:
    capabilities = state.requests.capabilities
    return [
        Constraints(state),
        Open(state),
        *(Driver(state, driver) for driver in sorted(capabilities.drivers)),
        *(Allowed(state, permission) for permission in sorted(capabilities.permissions)),
        *(Enforced(state, restriction) for restriction in sorted(capabilities.restrictions)),
    ]
