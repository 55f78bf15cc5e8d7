"""What an operator can do to a node, and the nodes that are out of service."""

from datetime import timedelta

from covey.bus.cache.view import Grouping
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Availability, Metadata, Node
from covey.schemas.objects.node import NodeSpec, RemovedNode

DRAIN_DEADLINE = timedelta(hours=1)


def set_availability(
    node: Node,
    availability: Availability,
    decision: Decision,
    moment: Moment,
    deadline: timedelta | None = None,
) -> Node:
    """Cordoning a draining node calls the drain off. Draining it again keeps the deadline."""
    drain_by = None
    if availability is Availability.DRAINING:
        drain_by = node.spec.drain_by or moment.now + DRAIN_DEADLINE
        drain_by = drain_by if deadline is None else moment.now + deadline
    return decision.update(node, spec=NodeSpec(availability=availability, drain_by=drain_by))


def remove_node(node: Node, decision: Decision, moment: Moment) -> None:
    """The dispatcher then orphans its tasks, a fenced one only once its lease has run out."""
    decision.delete(node)
    key = node.status.public_key
    metadata = Metadata(name=key, uid=node.metadata.uid, created_at=moment.now)
    decision.create(RemovedNode(metadata=metadata))


class ClosedNodes(Grouping[Availability, Node]):
    """Nodes that take no new tasks. The active ones among them are down."""

    kinds = (Node,)

    def group_of(self, node: Node) -> Availability | None:
        return None if node.open else node.spec.availability

    def names(self) -> list[str]:
        return [node.metadata.name for nodes in self.groups.values() for node in nodes.values()]
