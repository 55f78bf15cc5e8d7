"""Why a machine may not join, in the words that its agent logs."""

from covey.bus.cache.view import View
from covey.controllers.domain.indexes import TasksByNode
from covey.schemas.names import check_label_key, check_label_value, check_node_name
from covey.schemas.protocol import NodeInfo

NOT_INVITED = (
    "the join token is not valid; it may have been replaced, so start the agent with a new "
    "invitation from `covey node invite`"
)


def another_cluster(theirs: bytes, ours: bytes) -> str:
    return (
        f"this node belongs to cluster {theirs.hex()}, but the store holds cluster {ours.hex()}; "
        "it is empty or another cluster's"
    )


def name_taken(node: str) -> str:
    return (
        f"another machine has joined under the name {node}; choose another name, or if that one "
        f"is gone for good, run `covey delete node {node}`"
    )


def objection_to_new(view: View, node: str, info: NodeInfo) -> str | None:
    """For an invited machine that asks for a name which no key holds."""
    if not all(task.finished for task in view.index(TasksByNode)[node].values()):
        return f"a deleted node called {node} may still be running tasks; waiting for those"
    try:
        check_node_name(node)
        for label, value in info.labels.items():
            check_label_key(label)
            check_label_value(value)
    except ValueError as error:
        return str(error)
    return None
