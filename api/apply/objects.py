"""Applying and planning a plain kind: its manifest's labels and `spec` are stored as they are."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

from covey.bus.cache.view import View
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import ManifestMetadata, Metadata
from covey.schemas.api.core import Applied, Outcome
from covey.schemas.api.plan import Difference, Plan, TaskCounts
from covey.schemas.base import adapter
from covey.schemas.manifest.diff import Effect, field_changes
from covey.schemas.objects.kind_info import AnyManifest
from covey.schemas.objects.kinds import KINDS, Kind, Stored


def store_spec(
    view: View, kind: Kind, wanted: ManifestMetadata, spec: Any, decision: Decision, moment: Moment
) -> Metadata:
    """Create the object, or give it these labels and `spec` as its next generation."""
    if stored := view.get(kind, wanted.key):
        generation = (stored.metadata.generation or 0) + 1
        metadata = replace(stored.metadata, labels=wanted.labels, generation=generation)
        return decision.update(stored, metadata=metadata, spec=spec).metadata
    metadata = moment.new_metadata(
        wanted.name, wanted.namespace, generation=1, labels=wanted.labels
    )
    return decision.create(cast("Any", kind)(metadata=metadata, spec=spec)).metadata


def apply_object(view: View, manifest: AnyManifest, decision: Decision, moment: Moment) -> Applied:
    kind, wanted = KINDS[manifest.kind], manifest.metadata
    stored = view.get(kind, wanted.key)
    outcome = outcome_of(stored, manifest)
    if stored and outcome is Outcome.UNCHANGED:
        metadata = stored.metadata
        decision.guard(stored, "metadata")  # It must still be so when the others are stored.
    else:
        metadata = store_spec(view, kind, wanted, manifest.spec, decision, moment)
    return Applied(
        kind=manifest.kind,
        name=wanted.name,
        namespace=wanted.namespace,
        uid=metadata.uid,
        outcome=outcome,
        generation=metadata.generation or 0,
        version=0,
    )


def plan_object(view: View, manifest: AnyManifest) -> Plan:
    wanted = manifest.metadata
    stored: Any = view.get(KINDS[manifest.kind], wanted.key)
    return Plan(
        kind=manifest.kind,
        name=wanted.name,
        namespace=wanted.namespace,
        outcome=outcome_of(stored, manifest),
        generation=stored.metadata.generation if stored else 0,
        changes=tuple(_differences(stored, manifest)),
        tasks=TaskCounts(),
        desired=0,
        reached=0,
    )


def _differences(stored: Any, manifest: AnyManifest) -> Iterator[Difference]:
    """For a new object, the fields that are not at their defaults."""
    spec = manifest.spec
    yield from label_changes(stored, manifest.metadata)
    for path, old, new, _ in field_changes(stored.spec, spec, "spec.") if stored else ():
        yield Difference(path=path, old=old, new=new, effect=Effect.NONE)
    if stored is None:
        given = adapter(type(spec)).dump_python(spec, mode="json", exclude_defaults=True)
        yield from _fields_in("spec", given)


def label_changes(stored: Stored | None, wanted: ManifestMetadata) -> Iterator[Difference]:
    before = replace(wanted, labels=stored.metadata.labels if stored else {})
    for path, old, new, _ in field_changes(before, wanted, "metadata."):
        yield Difference(path=path, old=old, new=new, effect=Effect.NONE)


def _fields_in(path: str, value: Any) -> Iterator[Difference]:
    if isinstance(value, dict) and value:
        for name, inner in cast("dict[str, Any]", value).items():
            yield from _fields_in(f"{path}.{name}", inner)
    elif path != "spec":
        yield Difference(path=path, new=value, effect=Effect.NONE)


def outcome_of(stored: Any, manifest: AnyManifest) -> Outcome:
    if stored is None:
        return Outcome.CREATED
    same = (stored.metadata.labels, stored.spec) == (manifest.metadata.labels, manifest.spec)
    return Outcome.UNCHANGED if same else Outcome.UPDATED
