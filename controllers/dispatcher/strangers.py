"""Records nodes of another cluster that try to join, a sign that this store replaced theirs."""

from collections.abc import Callable
from contextlib import suppress

from covey.bus.cache.view import View
from covey.controllers.domain.alarms import strangers
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Node
from covey.schemas.names import check_node_name
from covey.schemas.objects.strangers import STRANGERS, Strangers, StrangersSpec

_MOST_NODES = 100
_SHORTEST_MEMORY = 5.0
"""An agent repeats its join every two seconds."""


class StrangerLog:
    """Their joins prove nothing, since they may be sealed with a key that was lost with the store.

    So the store counts as lost only if the joins began while it had no node, and so no address.
    """

    def __init__(self, view: View, clock: Callable[[], float], timeout: float) -> None:
        self._clock, self._memory = clock, max(timeout, _SHORTEST_MEMORY)
        self._heard = dict.fromkeys(strangers(view).nodes, clock())

    def note(self, node: str) -> None:
        if node in self._heard or len(self._heard) < _MOST_NODES:
            with suppress(ValueError):
                self._heard[check_node_name(node)] = self._clock()

    def forget(self, node: str) -> None:
        self._heard.pop(node, None)

    def unrecorded(self, view: View) -> bool:
        return self._present(view) != strangers(view)

    def record(self, view: View, decision: Decision, moment: Moment) -> None:
        stored, spec = view.get(Strangers, STRANGERS), self._present(view)
        if stored and spec.nodes:
            decision.update(stored, spec=spec)
        elif stored:
            decision.delete(stored)
        elif spec.nodes:
            decision.create(Strangers(metadata=moment.new_metadata(STRANGERS), spec=spec))

    def _present(self, view: View) -> StrangersSpec:
        oldest = self._clock() - self._memory
        self._heard = {node: at for node, at in self._heard.items() if at > oldest}
        lost = strangers(view).store_lost or not view.all(Node)
        return StrangersSpec(
            nodes=tuple(sorted(self._heard)), store_lost=lost and bool(self._heard)
        )
