"""Collects each node's list of volumes, and tells the node which to label or mark deleted."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import timedelta

import structlog

from covey.bus.cache.view import Change, View
from covey.common.background import wait_for_event
from covey.controllers.domain.volumes.recovery import NodeInventories, label_of, settle_volumes
from covey.controllers.runtime.controller import Term
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Node
from covey.schemas.names import check_node_name
from covey.schemas.objects.volume import RemovedVolume, Volume
from covey.schemas.objects.volume_inventory import ROLL_CALL, Inventory, RollCall, VolumeOrders

log = structlog.get_logger()

VOLUMES = "/volumes"
"""The dispatcher's key for this. No node has such a name."""
WATCHES = (Volume, RemovedVolume, RollCall)

_RESEND_SECONDS = 2.0
_MOST_PER_ORDER = 500
_MOST_STRANGERS = 1000


class VolumeInventory:
    """For one term. It does nothing until `run` has begun."""

    def __init__(self) -> None:
        self._sessions: dict[str, str] = {}
        """Session ids by node, for the agents that understand `VolumeOrders`."""
        self._members: dict[str, Inventory] = {}
        self._strangers: dict[str, Inventory] = {}
        self._leading: tuple[Term[str], NodeInventories] | None = None
        self._orders_changed = asyncio.Event()

    def heard(self, node: str, session: str, inventory: Inventory | None) -> None:
        """Take in a node's volumes. An agent that awaits its upgrade lists none."""
        before, now = self._members.get(node, Inventory()), inventory or Inventory()
        # A report can be overtaken, and a deletion is never taken back.
        deleted = {*before.deleted, *now.deleted}
        held = tuple(each for each in now.held if each.uid not in deleted)
        self._members[node] = now = replace(now, held=held, deleted=tuple(sorted(deleted)))
        self._strangers.pop(node, None)
        if inventory is None:
            self._sessions.pop(node, None)
        elif self._sessions.get(node) != session:
            self._sessions[node] = session
            self._orders_changed.set()
        if self._leading and (now != before or _roll_call_is_open(self._leading[0].view)):
            self._leading[0].wake(VOLUMES)

    def refused(self, node: str, inventory: Inventory | None) -> None:
        """Note the volumes of a node of this cluster whose join token is no longer valid."""
        if inventory and inventory.held and len(self._strangers) < _MOST_STRANGERS:
            try:
                self._strangers[check_node_name(node)] = inventory
            except ValueError:
                return

    def reconcile(self, view: View, moment: Moment) -> Decision:
        if self._leading is None:
            return Decision()
        decision = settle_volumes(view, self._leading[1], moment.now)
        for old, new in decision.changes:
            if isinstance(new, Volume):
                log.info("recovered a volume", volume=new.metadata.key, node=new.spec.node)
            elif isinstance(new, RemovedVolume) and old is None:
                log.warning(
                    "a slot has used another volume since this one, which is set aside",
                    node=new.spec.node,
                    directory=f"volumes/{new.metadata.uid}",
                )
        return decision

    async def run(
        self,
        term: Term[str],
        send: Callable[[str, VolumeOrders], None],
        rewound_at: int | None,
        node_timeout: timedelta,
    ) -> None:
        answers = NodeInventories(
            era_began=term.era_began,
            rewound_at=rewound_at,
            listen_until=term.now() + node_timeout,
            members=self._members,
            strangers=self._strangers,
        )
        self._leading = term, answers
        term.listen(lambda changes: self._notice(term, changes))
        term.wake(VOLUMES)
        while True:
            orders = list(self._orders(term.view))
            for node, order in orders:
                send(node, order)
            await wait_for_event(self._orders_changed, _RESEND_SECONDS if orders else None)
            await asyncio.sleep(0.05)  # Nodes that join together are handled in one pass.

    def _notice(self, term: Term[str], changes: list[Change] | None) -> None:
        for old, new in changes or ():
            if isinstance(new, RemovedVolume):
                self._orders_changed.set()
            elif isinstance(old, Node) and new is None:
                self._members.pop(old.metadata.name, None)
                self._sessions.pop(old.metadata.name, None)
                term.wake(VOLUMES)
        if changes is None:
            self._orders_changed.set()
            term.wake(VOLUMES)

    def _orders(self, view: View) -> Iterator[tuple[str, VolumeOrders]]:
        removed: dict[str, list[str]] = {}
        for uid, each in view.all(RemovedVolume).items():
            removed.setdefault(each.spec.node, []).append(uid)
        unlabelled = any(inventory.unlabelled for inventory in self._members.values())
        stored = {v.metadata.uid: v for v in view.all(Volume).values()} if unlabelled else {}
        for node, session in self._sessions.items():
            labels = [label_of(stored[u]) for u in self._members[node].unlabelled if u in stored]
            if labels or node in removed:
                label, deleted = labels[:_MOST_PER_ORDER], removed.get(node, [])[:_MOST_PER_ORDER]
                yield node, VolumeOrders(session=session, label=(*label,), mark_deleted=(*deleted,))


def _roll_call_is_open(view: View) -> bool:
    call = view.get(RollCall, ROLL_CALL)
    return call is None or bool(call.spec.awaited)
