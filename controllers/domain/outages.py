"""Signs that the control plane is at fault, so that the store does not show what really runs."""

from covey.bus.cache.view import View
from covey.schemas import Node
from covey.schemas.objects.strangers import STRANGERS, Strangers, StrangersSpec


def strangers(view: View) -> StrangersSpec:
    record = view.get(Strangers, STRANGERS)
    return record.spec if record else StrangersSpec()


def presumed_up(view: View) -> list[str]:
    """The nodes that went silent together. They are down, but their tasks are not replaced."""
    return sorted(name for name, node in view.all(Node).items() if node.status.presumed_up)
