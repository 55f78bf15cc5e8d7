"""The kinds of stored object, their parts, and the unique claims that an object holds."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any, TypeVar, get_args

from covey.schemas.base import API_VERSION, to_data
from covey.schemas.objects.deployment import Deployment
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.gc import Sweep
from covey.schemas.objects.node import Node, RemovedNode
from covey.schemas.objects.region import Region
from covey.schemas.objects.secrets import Config, ContentRevision, HeldKeys, Secret
from covey.schemas.objects.service import ImagePins, Service, ServiceVersion
from covey.schemas.objects.strangers import Strangers
from covey.schemas.objects.task import Task
from covey.schemas.objects.token import Token
from covey.schemas.objects.volume import RemovedVolume, Volume
from covey.schemas.objects.volume_inventory import RollCall

Stored = (
    Service
    | ServiceVersion
    | ImagePins
    | Task
    | Node
    | Deployment
    | RemovedNode
    | Sweep
    | Region
    | Federation
    | Secret
    | Config
    | ContentRevision
    | HeldKeys
    | Volume
    | RemovedVolume
    | RollCall
    | Strangers
    | Token
)
Kind = type[Stored]
S = TypeVar("S", bound=Stored)

KINDS: dict[str, Kind] = {kind.__name__: kind for kind in get_args(Stored)}
PARTS: dict[Kind, tuple[str, ...]] = {
    kind: tuple(part.name for part in fields(kind)) for kind in KINDS.values()
}
"""An object's fields are its parts. Each is stored by itself, with its own revision."""


_SETTERS = {kind: [getattr(kind, part).__set__ for part in parts] for kind, parts in PARTS.items()}


def assemble(kind: type[S], parts: Iterable[object]) -> S:
    """An object from its parts, in order. They are not validated again, which halves the cost."""
    obj = object.__new__(kind)
    for put, part in zip(_SETTERS[kind], parts, strict=True):
        put(obj, part)
    return obj


def claims_of(obj: Stored | None) -> set[str]:
    """What no other object may hold at the same time: a slot's place, and host ports."""
    if not isinstance(obj, Task):
        return set()
    claims: set[str] = set()
    if obj.wanted:
        claims.add(f"slot {obj.service_key} {obj.slot} {'surge' if obj.spec.surge else 'main'}")
    # A staged task may be given its predecessor's ports, and claims them when it is released.
    if obj.placement and obj.placement.ports and not obj.finished and obj.spec.replaces is None:
        claims.update(_port_claims(obj))
    return claims


def claims_moved(old: Stored | None, new: Stored | None) -> tuple[set[str], set[str]]:
    """Those that a write takes, and those that it frees if the object holds them."""
    before, after = claims_of(old), claims_of(new)
    if isinstance(new, Task) and new.spec.replaces and new.finished:
        before.update(_port_claims(new))  # The writer may not have seen its release yet.
    return after - before, before - after


def _port_claims(task: Task) -> Iterable[str]:
    ports = task.placement.host_ports() if task.placement else ()
    return (f"port {task.node} {number}/{protocol}" for number, protocol in ports)


def to_document(obj: Stored) -> dict[str, Any]:
    """The object as users see it in JSON and YAML."""
    return {"apiVersion": API_VERSION, "kind": type(obj).__name__, **to_data(obj)}
