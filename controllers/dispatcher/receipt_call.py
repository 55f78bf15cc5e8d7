"""Keeps the record of which nodes have yet to report their receipts in this era."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from covey.bus.cache.view import View
from covey.controllers.dispatcher.session import Session
from covey.controllers.domain.jobs.doubt import DELETED_NODE, current_call
from covey.controllers.runtime.controller import Term
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Metadata, Node, NodeState
from covey.schemas.names import check_node_name
from covey.schemas.objects.node import RemovedNode
from covey.schemas.objects.receipts import RECEIPT_CALL, ReceiptCall, ReceiptCallSpec
from covey.schemas.objects.task import epoch_at, time_of

RECEIPTS = "/receipts"
"""The dispatcher's key for this. No node has such a name."""

_MOST_STRANGERS = 100


class ReceiptCaller:
    """For one term."""

    def __init__(
        self, term: Term[str], rewound_at: datetime | None, lease: timedelta, timeout: timedelta
    ) -> None:
        self._term, self._rewound_at = term, rewound_at
        self._listen_until = max(term.now(), term.era_began + lease) + timeout
        self._strangers: set[str] = set()
        term.wake(RECEIPTS)

    def wants_receipts(self, node: str) -> bool:
        """A node that the store does not know may be one that it has forgotten."""
        view = self._term.view
        call = current_call(view, self._term.era_began)
        if call is None or call.listening or view.get(Node, node) is None:
            return True
        return node in call.awaited or node in call.unheard

    def refused(self, node: str) -> None:
        """After a restore, nodes that joined since the backup are refused. They may have run it."""
        if len(self._strangers) < _MOST_STRANGERS:
            with suppress(ValueError):
                self._strangers.add(check_node_name(node))

    def tick(self, session_of: Callable[[str], Session | None]) -> None:
        call = current_call(self._term.view, self._term.era_began)
        if call and (call.awaited or any(map(session_of, call.unheard))):
            self._term.wake(RECEIPTS)

    def reconcile(
        self,
        view: View,
        moment: Moment,
        session_of: Callable[[str], Session | None],
        is_past_old_leader: Callable[[str], bool],
    ) -> Decision:
        """`is_past_old_leader`: the node was heard after the last era's dispatcher had to stop."""
        decision, stored = Decision(), view.get(ReceiptCall, RECEIPT_CALL)
        call = current_call(view, self._term.era_began)
        if call is None:
            call = self._opened(view, stored.spec if stored else None)
        else:
            names = {*call.awaited, *call.unheard}
            sessions = filter(None, map(session_of, sorted(names)))
            heard = {each.node: each for each in sessions if each.has_given_receipts}
            settled = {name: each for name, each in heard.items() if is_past_old_leader(name)}
            call = replace(
                _without(call, settled),
                awaited=tuple(n for n in call.awaited if n not in heard and _is_up(view, n)),
            )
        if call.listening and call.rewound_at and decision.due(self._listen_until, moment.now):
            joined = _joined_since(view, call.rewound_at)
            owing = [n for n in joined if not ((s := session_of(n)) and s.has_given_receipts)]
            owing += [name for name in joined if not is_past_old_leader(name)]
            strangers = dict.fromkeys(sorted({*self._strangers, *owing}), call.rewound_at)
            awaited = {*call.awaited, *(name for name in owing if _is_up(view, name))}
            call = replace(
                call,
                listening=False,
                awaited=tuple(sorted(awaited)),
                unheard=call.unheard | strangers,
            )
        if stored:
            decision.update(stored, spec=call)
        else:
            metadata = Metadata(name=RECEIPT_CALL, uid=RECEIPT_CALL)
            decision.create(ReceiptCall(metadata=metadata, spec=call))
        return decision

    def _opened(self, view: View, last: ReceiptCallSpec | None) -> ReceiptCallSpec:
        """After a plain restart a node that stays silent casts no doubt, since nothing was lost."""
        era_began, rewound_at = self._term.era_began, self._rewound_at
        up = tuple(name for name in sorted(view.all(Node)) if _is_up(view, name))
        call = replace(
            last or ReceiptCallSpec(era_began=era_began), era_began=era_began, awaited=up
        )
        if rewound_at is None or rewound_at == call.rewound_at:
            return call
        names = sorted(view.all(Node))
        removals = (each.metadata.created_at for each in view.all(RemovedNode).values())
        if any(at and at >= rewound_at for at in removals):
            names.append(DELETED_NODE)
        unheard = call.unheard | dict.fromkeys(names, rewound_at)
        return replace(call, rewound_at=rewound_at, listening=True, unheard=unheard)


def _without(call: ReceiptCallSpec, heard: dict[str, Session]) -> ReceiptCallSpec:
    """A node cannot vouch for the time of the receipts that it has dropped."""
    gaps = [call.forgotten_before] if call.forgotten_before else []
    for name, session in heard.items():
        if session.forgotten and (rewind := call.unheard.get(name)):
            gaps.append(time_of(min(session.forgotten + 1, epoch_at(rewind))))
    unheard = {name: at for name, at in call.unheard.items() if name not in heard}
    return replace(call, unheard=unheard, forgotten_before=max(gaps, default=None))


def _joined_since(view: View, rewound_at: datetime) -> list[str]:
    """The store may have had these nodes before, and lost them."""
    nodes = view.all(Node).items()
    return [name for name, node in nodes if (node.metadata.created_at or rewound_at) >= rewound_at]


def _is_up(view: View, name: str) -> bool:
    node = view.get(Node, name)
    return node is not None and node.status.state is NodeState.READY
