"""A user's `Decision`, carried out as calls to the API so that it is validated like any other."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from covey.bus.cache.view import Change
from covey.client import Client
from covey.controllers.runtime.decision import Decision
from covey.schemas import CoveyError, Manifest, ManifestMetadata, Node, Service
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE

Call = Callable[[], Awaitable[object]]


def calls_for(decision: Decision, client: Client) -> list[Call]:
    """In order. A decision that the API has no calls for is refused before any is made."""
    if decision.guards or decision.private:
        raise CoveyError("a decision made over the API cannot have guards or private values")
    merged: dict[tuple[type, str], Change] = {}
    for change in decision.changes:
        subject = (type(change.obj), change.obj.metadata.key)
        merged[subject] = Change(merged.get(subject, change).old, change.new)
    return [call for change in merged.values() for call in _calls(change, client)]


def _calls(change: Change, client: Client) -> list[Call]:
    kind, metadata = type(change.obj), change.obj.metadata
    match change:
        case (old, new) if old == new:
            return []
        case (_, None):
            namespace = metadata.namespace or DEFAULT_NAMESPACE
            return [partial(client.delete, kind, metadata.name, namespace=namespace)]
        case (Service() as old, Service() as new) if new == replace(
            old, spec=new.spec, metadata=replace(old.metadata, labels=new.metadata.labels)
        ):
            return [_service_call(old, new, client)]
        case (Node() as old, Node() as new) if new == replace(
            old,
            spec=replace(old.spec, availability=new.spec.availability),
            metadata=replace(old.metadata, labels=new.metadata.labels),
        ):
            return _node_calls(old, new, client)
        case _:
            raise CoveyError(
                f"cannot write that to {kind.__name__} {metadata.key}: a "
                "decision may change a service's spec and labels, or a node's availability and "
                "labels, or delete; for anything else, use the client in `act`"
            )


def _service_call(old: Service, new: Service, client: Client) -> Call:
    name, namespace = old.metadata.name, old.metadata.namespace or DEFAULT_NAMESPACE
    replicas = new.spec.replicas
    if replicas is not None and new == replace(old, spec=replace(old.spec, replicas=replicas)):
        return partial(client.scale, name, replicas, namespace=namespace)
    metadata = ManifestMetadata(name=name, namespace=namespace, labels=new.metadata.labels)
    manifest = Manifest(metadata=metadata, spec=new.spec)
    return partial(client.apply, [manifest], if_generation=old.metadata.generation)


def _node_calls(old: Node, new: Node, client: Client) -> list[Call]:
    name, before, after = old.metadata.name, old.metadata.labels, new.metadata.labels
    calls: list[Call] = []
    if labels := {k: after.get(k) for k in before | after if before.get(k) != after.get(k)}:
        calls.append(partial(client.label_node, name, labels))
    if new.spec != old.spec:
        calls.append(partial(client.set_availability, name, new.spec.availability))
    return calls
