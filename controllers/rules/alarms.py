"""What is wrong with a region and its nodes, beyond the health of its services."""

from ...bus.view import View
from ...schemas import Node
from ...schemas.finding import Alarm, AlarmType
from .explain import sentence


def alarms(view: View) -> list[Alarm]:
    return [
        Alarm(
            type=AlarmType(each.type), node=name, message=f"Node {name}: {sentence(each.message)}"
        )
        for name, node in sorted(view.all(Node).items())
        for each in node.status.conditions
    ]
