"""Collects each node's list of volumes, and tells the node which to label or mark deleted."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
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
    """For one term. Keep `send_orders` going."""

    def __init__(self, term: Term[str], rewound_at: int | None, node_timeout: timedelta) -> None:
        self._term = term
        self._inventories = NodeInventories(
            era_began=term.era_began, rewound_at=rewound_at, listen_until=term.now() + node_timeout
        )
        self._members, self._strangers = self._inventories.members, self._inventories.strangers
        self._sessions: dict[str, str] = {}
        """Session ids by node, for the agents that understand `VolumeOrders`."""
        self._orders_changed = asyncio.Event()
        term.listen(self._notice)
        term.wake(VOLUMES)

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
        call = self._term.view.get(RollCall, ROLL_CALL)
        if now != before or call is None or call.spec.awaited:
            self._term.wake(VOLUMES)

    def refused(self, node: str, inventory: Inventory | None) -> None:
        """Note the volumes of a node of this cluster whose join token is no longer valid."""
        if inventory and inventory.held and len(self._strangers) < _MOST_STRANGERS:
            with suppress(ValueError):
                self._strangers[check_node_name(node)] = inventory

    def reconcile(self, view: View, moment: Moment) -> Decision:
        decision = settle_volumes(view, self._inventories, moment.now)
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

    async def send_orders(self, send: Callable[[str, VolumeOrders], None]) -> None:
        while True:
            orders = list(self._orders(self._term.view))
            for node, order in orders:
                send(node, order)
            await wait_for_event(self._orders_changed, _RESEND_SECONDS if orders else None)
            await asyncio.sleep(0.05)  # Nodes that join together are handled in one pass.

    def _notice(self, changes: list[Change] | None) -> None:
        for old, new in changes or ():
            if isinstance(new, RemovedVolume):
                self._orders_changed.set()
            elif isinstance(old, Node) and new is None:
                self._members.pop(old.metadata.name, None)
                self._sessions.pop(old.metadata.name, None)
                self._term.wake(VOLUMES)
        if changes is None:
            self._orders_changed.set()
            self._term.wake(VOLUMES)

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
