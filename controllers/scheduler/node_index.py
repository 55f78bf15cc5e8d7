"""An index of nodes by their attributes and capabilities, and by whether they take tasks."""

from collections.abc import Collection, Iterator, Sequence, Set

from covey.bus.cache.view import Index, add_or_discard
from covey.controllers.scheduler.usage import Requests
from covey.schemas import Node
from covey.schemas.manifest.capabilities import grants_of, grants_on, restrictions_on
from covey.schemas.manifest.constraints import (
    ATTRIBUTES,
    LABEL_PREFIX,
    attribute_of,
    parse_constraint,
)

Domain = tuple[str | None, ...]
"""A node's values for the attributes of `spread`, or for the first few of them."""

_NO_NODES: Set[str] = frozenset()


class NodeIndex(Index):
    kinds = (Node,)

    def __init__(self) -> None:
        self._open_by_driver: dict[str, set[str]] = {}
        self._by_grant: dict[str, set[str]] = {}
        self._by_restriction: dict[str, set[str]] = {}
        self._by_feature: dict[str, set[str]] = {}
        self._by_value: dict[tuple[str, str], set[str]] = {}
        self._values: dict[str, dict[str, str]] = {}

    def update(self, old: Node | None, new: Node | None) -> None:
        if old:
            self._account(old, -1)
        if new:
            self._account(new, +1)

    def _account(self, node: Node, step: int) -> None:
        name = node.metadata.name
        for driver in node.status.drivers if node.open else ():
            add_or_discard(self._open_by_driver, driver, name, step)
        for grant in grants_on(node.status):
            add_or_discard(self._by_grant, grant, name, step)
        for restriction in restrictions_on(node.status):
            add_or_discard(self._by_restriction, restriction, name, step)
        for feature in node.status.features:
            add_or_discard(self._by_feature, feature, name, step)
        for attribute in (*ATTRIBUTES, *(LABEL_PREFIX + label for label in node.metadata.labels)):
            value = attribute_of(node, attribute) or ""
            add_or_discard(self._by_value, (attribute, value), name, step)
            values = self._values.setdefault(attribute, {})
            if step > 0:
                values[name] = value
            else:
                del values[name]
                if not values:
                    del self._values[attribute]

    def eligible(self, requests: Requests, only: str | None) -> Set[str]:
        """The open nodes with the capabilities that meet the constraints, full ones included."""
        capabilities = requests.capabilities
        names, *others = (
            *map(self.with_driver, capabilities.drivers),
            *(self.allowing(each, capabilities.namespace) for each in capabilities.permissions),
            *map(self.enforcing, capabilities.restrictions),
            *map(self.supporting, requests.features),
        )
        if only is not None:
            names = names & {only}
        for offering in others:
            names = names & offering
        for text in requests.rules.constraints:
            attribute, equal, value = parse_constraint(text)
            having = self._by_value.get((attribute, value), _NO_NODES)
            names = names & having if equal else names - having
        return names

    def with_driver(self, driver: str) -> Set[str]:
        """Only the open nodes."""
        return self._open_by_driver.get(driver, _NO_NODES)

    def enforcing(self, restriction: str) -> Set[str]:
        return self._by_restriction.get(restriction, _NO_NODES)

    def supporting(self, feature: str) -> Set[str]:
        return self._by_feature.get(feature, _NO_NODES)

    def allowing(self, permission: str, namespace: str | None) -> Set[str]:
        grants = grants_of(permission, namespace)
        to_all, to_one = (self._by_grant.get(grant, _NO_NODES) for grant in grants)
        return to_all | to_one if to_one else to_all

    def domains(self, spread: Sequence[str], nodes: Collection[str]) -> Iterator[Domain]:
        """Each node's domain, in the order of `nodes`."""
        if not spread:
            return (() for _ in nodes)
        columns = (map(self._values.get(attribute, {}).get, nodes) for attribute in spread)
        return zip(*columns, strict=True)
