"""Bringing the store's volumes in line with those that the nodes hold.

A restore or a failover can lose volumes, and bring back deleted ones. Until the nodes have been
heard, a `RollCall` keeps the scheduler from starting a slot on the wrong data, or on none.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from covey.bus.cache.view import View
from covey.controllers.domain.volumes.shared import as_home, shared_volume
from covey.controllers.domain.volumes.slots import (
    VolumesBySlot,
    mark_removed,
    new_volume,
    tasks_given,
)
from covey.controllers.runtime.decision import Decision
from covey.schemas import Metadata, Node, NodeState
from covey.schemas.names import check_name
from covey.schemas.objects.metadata import object_key
from covey.schemas.objects.task import Sharing, Slot, epoch_at, time_of
from covey.schemas.objects.volume import RemovedVolume, Volume, VolumeSpec
from covey.schemas.objects.volume_inventory import (
    ROLL_CALL,
    HeldVolume,
    Inventory,
    RollCall,
    RollCallSpec,
)

_UID = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}")

Claims = dict[tuple[str, Slot], dict[str, list[HeldVolume]]]
"""Volumes that the store lacks, by the place that they claim, and then by node."""


@dataclass(slots=True, kw_only=True)
class NodeInventories:
    """The volumes that nodes have reported to the dispatcher in its term."""

    era_began: datetime
    rewound_at: int | None
    listen_until: datetime
    members: dict[str, Inventory] = field(default_factory=dict[str, Inventory])
    strangers: dict[str, Inventory] = field(default_factory=dict[str, Inventory])
    """From nodes that were refused. After a restore, those that joined since the backup are."""


def settle_volumes(view: View, heard: NodeInventories, now: datetime) -> Decision:
    """One step. The roll call moves on only when the volumes need no more changes."""
    decision, stored = Decision(), view.get(RollCall, ROLL_CALL)
    call = _current_call(view, stored, heard)
    closing = call.listening and decision.due(heard.listen_until, now)
    if stored and stored.spec == call:
        _forget_deleted(view, heard.members, decision)
        if not decision.changes:
            _recover(view, heard.members, call, decision, now)
        if closing and not decision.changes:
            _recover(view, heard.strangers, None, decision, now)
        if decision.changes:
            return decision
        nodes = view.all(Node)
        awaited = tuple(n for n in call.awaited if n in nodes and n not in heard.members)
        call = replace(call, awaited=awaited, listening=call.listening and not closing)
    _store(stored, call, decision)
    return decision


def await_every_node(view: View, now: datetime) -> Decision:
    """For a restore. Even a node that was down may have come back and been given a volume since."""
    decision = Decision()
    spec = RollCallSpec(era_began=now, listening=True, awaited=tuple(sorted(view.all(Node))))
    _store(view.get(RollCall, ROLL_CALL), spec, decision)
    return decision


def _store(stored: RollCall | None, spec: RollCallSpec, decision: Decision) -> None:
    if stored:
        decision.update(stored, spec=spec)
    else:
        decision.create(RollCall(metadata=Metadata(name=ROLL_CALL, uid=ROLL_CALL), spec=spec))


def label_of(volume: Volume) -> HeldVolume:
    metadata, spec = volume.metadata, volume.spec
    return HeldVolume(
        uid=metadata.uid,
        namespace=metadata.namespace or "",
        service=spec.service,
        slot=spec.slot,
        name=spec.name,
        shared=spec.shared,
        epoch=epoch_at(metadata.created_at) if metadata.created_at else 0,
    )


def _current_call(view: View, stored: RollCall | None, heard: NodeInventories) -> RollCallSpec:
    call = stored.spec if stored else RollCallSpec(era_began=heard.era_began)
    if call.rewound_at == heard.rewound_at:
        return replace(call, era_began=heard.era_began)
    # A failover loses so little that a node that was down got nothing. A restore awaits all nodes.
    up = (name for name, node in view.all(Node).items() if node.status.state is NodeState.READY)
    return RollCallSpec(
        era_began=heard.era_began,
        rewound_at=heard.rewound_at,
        listening=True,
        awaited=tuple(sorted({*call.awaited, *up})),
    )


def _forget_deleted(view: View, members: Mapping[str, Inventory], decision: Decision) -> None:
    """Drop the records of volumes that their nodes have marked deleted, and will not report."""
    deleted = {(node, uid) for node, inventory in members.items() for uid in inventory.deleted}
    for each in (*view.all(Volume).values(), *view.all(RemovedVolume).values()) if deleted else ():
        if (each.spec.node, each.metadata.uid) in deleted and not decision.full:
            decision.delete(each)


def _recover(
    view: View,
    inventories: Mapping[str, Inventory],
    call: RollCallSpec | None,
    decision: Decision,
    now: datetime,
) -> None:
    """A home and a global task's volume may contend for one node, so they go in separate steps."""
    for sharing in (None, Sharing.HOME, Sharing.NODE):
        if not decision.changes:
            _settle_claims(view, inventories, sharing, call, decision, now)
    if not decision.changes:
        _restore_homes(view, inventories, decision)


def _restore_homes(view: View, inventories: Mapping[str, Inventory], decision: Decision) -> None:
    """The store may know a volume, and have lost that it became the home."""
    held = ((node, each) for node, inventory in inventories.items() for each in inventory.held)
    homes = [(node, each) for node, each in held if each.shared is Sharing.HOME]
    restored: set[tuple[str, str]] = set()
    for node, each in sorted(homes, key=lambda pair: -pair[1].epoch):
        key = each.namespace, each.name
        if decision.full or key in restored or shared_volume(view, *key, None):
            continue
        if (volume := shared_volume(view, *key, node)) and volume.metadata.uid == each.uid:
            decision.update(volume, spec=as_home(volume).spec)
            restored.add(key)


def _settle_claims(
    view: View,
    inventories: Mapping[str, Inventory],
    sharing: Sharing | None,
    call: RollCallSpec | None,
    decision: Decision,
    now: datetime,
) -> None:
    """A place gets the volumes last used there. Without a `call`, only empty ones are filled."""
    last_used = {each.uid: each.epoch for held in inventories.values() for each in held.held}
    for slot, by_node in _claims(view, inventories, sharing).items():
        if decision.full:
            return
        node = max(by_node, key=lambda name: max(each.epoch for each in by_node[name]))
        claimed = _latest_of_each_name(by_node[node])
        stored = _stored_in(view, slot, by_node[node][0], node)
        rivals = [v for v in stored if v.spec.node != node or v.spec.name in claimed]
        if not rivals and (call or not stored):
            for held in claimed.values():
                decision.create(_recovered(held, node, now))
        elif call is None:
            continue
        elif (call.listening or node in call.awaited) and (
            outdated := list(_outdated(view, rivals, node, claimed, last_used))
        ):
            for volume in outdated:
                decision.delete(volume)
                mark_removed(view, volume.metadata.uid, volume.spec.node, decision)
        else:
            for held in claimed.values():
                if any(_in_the_way(volume, node, held) for volume in rivals):
                    mark_removed(view, held.uid, node, decision)


def _place_of(held: HeldVolume, node: str) -> tuple[str, Slot]:
    """A slot, a shared volume's home, or a shared volume on one node."""
    if held.shared:
        return object_key(held.namespace, held.name), node if held.shared is Sharing.NODE else 0
    return object_key(held.namespace, held.service), held.slot or node


def _stored_in(view: View, place: tuple[str, Slot], held: HeldVolume, node: str) -> list[Volume]:
    if not held.shared:
        return list(view.index(VolumesBySlot)[place].values())
    nodes = (node, None) if held.shared is Sharing.HOME else (node,)
    found = (shared_volume(view, held.namespace, held.name, each) for each in nodes)
    return list({volume.metadata.uid: volume for volume in found if volume}.values())


def _claims(view: View, inventories: Mapping[str, Inventory], sharing: Sharing | None) -> Claims:
    known = {volume.metadata.uid for volume in view.all(Volume).values()}
    removed = view.all(RemovedVolume)
    claims: Claims = {}
    for node, inventory in sorted(inventories.items()):
        for held in (each for each in inventory.held if each.shared is sharing):
            if held.uid not in known and held.uid not in removed and _is_valid(held):
                known.add(held.uid)
                claims.setdefault(_place_of(held, node), {}).setdefault(node, []).append(held)
    return claims


def _is_valid(held: HeldVolume) -> bool:
    try:
        for name in (held.namespace, held.name, *(() if held.shared else [held.service])):
            check_name(name)
    except ValueError:
        return False
    return (
        bool(_UID.fullmatch(held.uid)) and (held.slot is None or held.slot > 0) and held.epoch > 0
    )


def _latest_of_each_name(held: Iterable[HeldVolume]) -> dict[str, HeldVolume]:
    return {each.name: each for each in sorted(held, key=lambda each: each.epoch)}


def _in_the_way(volume: Volume, node: str, held: HeldVolume) -> bool:
    return volume.spec.node != node or volume.spec.name == held.name


def _outdated(
    view: View,
    rivals: list[Volume],
    node: str,
    claimed: Mapping[str, HeldVolume],
    last_used: Mapping[str, int],
) -> Iterator[Volume]:
    """The stored volumes last used before a claimed one. Those of another node go together."""

    def used_at(volume: Volume) -> int:
        ran = (task.spec.epoch for task in tasks_given(view, volume) if not task.spec.replaces)
        return max(label_of(volume).epoch, last_used.get(volume.metadata.uid, 0), *ran)

    for held in claimed.values():
        against = [volume for volume in rivals if _in_the_way(volume, node, held)]
        if against and held.epoch > max(map(used_at, against)):
            yield from against
            return


def _recovered(held: HeldVolume, node: str, now: datetime) -> Volume:
    spec = VolumeSpec(
        service="" if held.shared else held.service,
        slot=None if held.shared else held.slot,
        name=held.name,
        node=node,
        shared=held.shared,
        recovered=True,
    )
    made = time_of(min(held.epoch, epoch_at(now)))
    return new_volume(spec, held.namespace, held.uid, made)
