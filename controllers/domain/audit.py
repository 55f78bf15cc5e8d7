"""Recording who asked for a change, on writes that are being made anyway."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from covey.bus.cache.view import Change
from covey.controllers.runtime.decision import Decision
from covey.schemas import Deployment
from covey.schemas.objects.deployment import RolloutActionRequest
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.kind_info import API
from covey.schemas.objects.kinds import OWNERSHIP, PARTS, RESOURCES, assemble

_MOST_REQUESTS = 20


def with_author(changes: Iterable[Change], by: str | None) -> list[Change]:
    return [_with_author(change, by) for change in changes]


def _with_author(change: Change, by: str | None) -> Change:
    old, new = change
    if new is None or not _is_authored(change):
        return change
    metadata = new.metadata
    # A plan that came from another region names its own author.
    has_author = metadata.changed_by not in (None, old and old.metadata.changed_by)
    if has_author or metadata.changed_by == by:
        return change
    # The other parts must stay the same objects, or they would count as written.
    others = (getattr(new, part) for part in PARTS[type(new)][1:])
    return Change(old, assemble(type(new), (replace(metadata, changed_by=by), *others)))


def _is_authored(change: Change) -> bool:
    """A deployment keeps the name of whoever began it, and a federation that of its planner."""
    kind = type(change.obj)
    match change:
        case (None, _):
            return True
        case (Federation() as old, Federation() as new):
            return old.plan.id != new.plan.id and new.metadata.changed_by is None
        case _:  # Of the kinds that users see, those that they can edit.
            return kind in RESOURCES and API in OWNERSHIP[kind].update.get("metadata", ())


def plan_author(federation: Federation, here: str) -> str | None:
    """Each region has tokens of its own, so another's are named with their region."""
    by, origin = federation.metadata.changed_by, federation.plan.id.origin
    return f"{by}@{origin}" if by and origin != here else by


def note_request(
    deployment: Deployment, verb: str, by: str, now: datetime, decision: Decision
) -> None:
    """Record who asked for a rollout action, if that changed something."""
    if decision.changes:
        requests = (*deployment.spec.requests, RolloutActionRequest(verb=verb, by=by, at=now))
        spec = replace(deployment.spec, requests=requests[-_MOST_REQUESTS:])
        decision.update(deployment, spec=spec)
