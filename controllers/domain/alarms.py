"""What is wrong with a region and its nodes, beyond the health of its services."""

from covey.bus.cache.view import View
from covey.controllers.domain.network_health.fleet import some_names
from covey.controllers.domain.services.status_reasons import sentence
from covey.schemas import Node
from covey.schemas.api.findings import Alarm, AlarmType
from covey.schemas.errors import NotAllowed
from covey.schemas.objects.strangers import STRANGERS, Strangers, StrangersSpec


def alarms(view: View) -> list[Alarm]:
    found: list[Alarm] = []
    refused = strangers(view)
    if refused.store_lost:
        message = (
            f"Nodes of another store are trying to join ({some_names(refused.nodes)}), so Redis "
            "may have lost its data. Their tasks run on, and are not shown here. Apply nothing, "
            "and restore a backup with `covey restore FILE`. To start afresh instead, stop those "
            "agents and join them as new nodes."
        )
        found.append(Alarm(type=AlarmType.OTHER_STORE, message=message))
    elif refused.nodes:
        message = (
            f"Agents of another store are being refused ({some_names(refused.nodes)}). "
            "Stop them, or join them as new nodes."
        )
        found.append(Alarm(type=AlarmType.STRAY_AGENTS, message=message))
    if silent := presumed_up(view):
        message = (
            f"Nodes went silent together ({some_names(silent)}), so the control plane's link to "
            "them is suspected. Their tasks count as lost, but keep their addresses and are not "
            "replaced."
        )
        found.append(Alarm(type=AlarmType.ALL_SILENT, message=message))
    for name, node in sorted(view.all(Node).items()):
        for condition in node.status.conditions:
            message = f"Node {name}: {sentence(condition.message)}"
            found.append(Alarm(type=AlarmType(condition.type), node=name, message=message))
    return found


def refuse_if_store_lost(view: View) -> None:
    if strangers(view).store_lost and not view.all(Node):
        raise NotAllowed(alarms(view)[0].message)


def strangers(view: View) -> StrangersSpec:
    record = view.get(Strangers, STRANGERS)
    return record.spec if record else StrangersSpec()


def presumed_up(view: View) -> list[str]:
    """The nodes that went silent together. They are down, but their tasks are not replaced."""
    return sorted(name for name, node in view.all(Node).items() if node.status.presumed_up)
