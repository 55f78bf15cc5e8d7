"""Whether work may have run although the store has no sign of it.

A store that fails over or is restored cannot know what it forgot. So work that was due before the
present era starts only once the nodes have reported their receipts.
"""

from datetime import datetime
from typing import NamedTuple

from covey.bus.cache.view import View
from covey.schemas import Node
from covey.schemas.errors import some_of
from covey.schemas.objects.receipts import RECEIPT_CALL, ReceiptCall, ReceiptCallSpec

COLLECTING = "the store has restarted, so nodes are first asked what they have run"
DELETED_NODE = "a deleted node"
"""Among the unheard, it stands for those that were deleted before they could be listed."""


class Doubt(NamedTuple):
    reason: str
    collecting: bool = False
    """Nodes that are up have yet to answer, which takes seconds."""
    silent_since: datetime | None = None
    """The rewind, if every node that could settle it may still return."""


def current_call(view: View, era_began: datetime) -> ReceiptCallSpec | None:
    call = view.get(ReceiptCall, RECEIPT_CALL)
    return call.spec if call and call.spec.era_began == era_began else None


def doubt_about(
    view: View, due: datetime, era_began: datetime | None, node: str | None = None
) -> Doubt | None:
    """`node` is the only one that could have run it."""
    if era_began is None or due >= era_began:
        return None
    call = current_call(view, era_began)
    if call is None or call.listening or call.awaited:
        return Doubt(COLLECTING, collecting=True)
    names = (node,) if view.get(Node, node or "") else (node, DELETED_NODE)
    unheard = {n: at for n, at in call.unheard.items() if due < at and (not node or n in names)}
    lost = "the store failed over or was restored, and"
    if call.forgotten_before and due < call.forgotten_before:
        return Doubt(f"{lost} nodes no longer remember whether they ran it")
    if not unheard:
        return None
    may_return = all(view.get(Node, name) for name in unheard)
    return Doubt(
        f"{lost} it may have run on {some_of(sorted(unheard))}, which has not been heard since",
        silent_since=max(unheard.values()) if may_return else None,
    )
