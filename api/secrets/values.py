"""Writing the values of secrets and configs, and encrypting them anew."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from covey.api.apply.objects import store_spec
from covey.api.context import ApiContext
from covey.bus.cache.view import View
from covey.bus.crypto.keyring import KeyProblem, Keyring
from covey.bus.store.side_hash import open_value, seal_value
from covey.controllers.domain.rollouts.secret_refresh import refresh
from covey.controllers.domain.secrets import ServicesByContent, dispatcher_lacks
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Config, ManifestMetadata, Metadata, Secret, Service
from covey.schemas.api.core import Outcome
from covey.schemas.api.secrets import KeyRotation
from covey.schemas.objects.secrets import (
    ContentRevision,
    ContentSpec,
    RevisionSpec,
    content_key,
    spoken,
)

_SERVICES_PER_COMMIT = 20
"""Each adds two copies of its spec to an entry that is published whole."""


@dataclass(frozen=True)
class NewValue:
    kind: type[Secret | Config]
    metadata: ManifestMetadata
    value: bytes = field(repr=False)
    compared_with: str | None = None
    """The revision that was the current one when it was `compared`."""
    same: bool = False
    """Whether that revision holds this very value."""

    def is_stale(self, view: View) -> bool:
        """Whether a value was stored since the comparison. It may be this very one."""
        stored = view.get(self.kind, self.metadata.key)
        return stored is not None and stored.spec.revision != self.compared_with


async def read_value(context: ApiContext, obj: Secret | Config) -> bytes:
    """`obj` is of the present view, with no `await` since."""
    revision = context.cache.view.all(ContentRevision)[obj.spec.revision]
    return open_value(revision, await context.bus.private(revision.value_id), context.keyring)


async def compared(context: ApiContext, new: NewValue) -> NewValue:
    """With the current value. Call `context.fresh` first."""
    before, same = context.cache.view.get(new.kind, new.metadata.key), False
    with suppress(KeyProblem):  # Setting it again is how to recover from a lost key.
        same = before is not None and await read_value(context, before) == new.value
    return replace(new, compared_with=before and before.spec.revision, same=same)


def store_value(
    view: View, new: NewValue, keyring: Keyring, decision: Decision, moment: Moment
) -> tuple[Secret | Config, Outcome]:
    wanted, stored = new.metadata, view.get(new.kind, new.metadata.key)
    if stored and new.same and not new.is_stale(view):
        spec = stored.spec
        if stored.metadata.labels == wanted.labels:
            decision.guard(stored, "spec")  # It must still be so when the rest is stored.
            return stored, Outcome.UNCHANGED
    else:
        uid, content = moment.new_uid(), content_key(new.kind, wanted.name)
        key = _encrypting_key(view, keyring) if new.kind is Secret else None
        revision = ContentRevision(
            metadata=Metadata(name=uid, uid=uid, created_at=moment.now),
            spec=RevisionSpec(namespace=wanted.namespace, content=content, key=key),
        )
        decision.create(revision)
        decision.private[revision.value_id] = seal_value(revision, new.value, keyring)
        spec = ContentSpec(revision=uid, updated_at=moment.now)
    metadata = store_spec(view, new.kind, wanted, spec, decision, moment)
    return new.kind(metadata=metadata, spec=spec), Outcome.UPDATED if stored else Outcome.CREATED


async def set_value(
    context: ApiContext, kind: type[Secret | Config], namespace: str, name: str, value: bytes
) -> tuple[Outcome, tuple[str, ...]]:
    """Store it unless it is the current value, then begin the rollouts that are due.

    With the outcome come the services that try the same value again.
    """
    wanted, content = ManifestMetadata(name=name, namespace=namespace), content_key(kind, name)
    await context.fresh()
    new = await compared(context, NewValue(kind, wanted, value))

    def decide(view: View, decision: Decision, moment: Moment) -> Outcome:
        stored = view.get(kind, wanted.key)
        labelled = replace(wanted, labels=stored.metadata.labels) if stored else wanted
        storing = replace(new, metadata=labelled)
        return store_value(view, storing, context.keyring, decision, moment)[1]

    outcome = await context.write(decide)
    users = sorted(context.cache.view.index(ServicesByContent).using(namespace, content))
    retried: list[str] = []
    for start in range(0, len(users), _SERVICES_PER_COMMIT):
        some = users[start : start + _SERVICES_PER_COMMIT]
        retried += await context.write(partial(_refresh_all, some, content))
    return outcome, tuple(retried) if outcome is Outcome.UNCHANGED else ()


def _refresh_all(
    keys: list[str], content: str, view: View, decision: Decision, moment: Moment
) -> list[str]:
    """Returns the names of the services whose rollout it began."""
    services = filter(None, (view.get(Service, key) for key in keys))
    return [s.metadata.name for s in services if refresh(view, s, decision, moment, content)]


async def rotate_key(context: ApiContext) -> KeyRotation:
    """One commit for each value, so one that is cut short can simply be run again."""
    view = await context.fresh()
    key = _encrypting_key(view, context.keyring)
    due = [each for each in view.all(ContentRevision).values() if each.spec.key not in (None, key)]
    encrypted, unreadable = 0, list[str]()
    for revision in due:
        if (stored := await context.bus.private(revision.value_id)) is None:
            continue  # It was collected meanwhile.
        try:
            value = open_value(revision, stored, context.keyring)
        except KeyProblem as problem:
            what = f"{spoken(revision.spec.content)} in namespace {revision.spec.namespace}"
            unreadable.append(f"{what}, revision {revision.metadata.name}: {problem}")
        else:
            sealed = seal_value(revision, value, context.keyring)
            encrypted += await context.write(partial(_reseal, revision.metadata.name, key, sealed))
    return KeyRotation(key=key, encrypted=encrypted, unreadable=tuple(unreadable))


def _reseal(name: str, key: str, sealed: bytes, view: View, decision: Decision, _: Moment) -> bool:
    if revision := view.get(ContentRevision, name):
        decision.update(revision, spec=replace(revision.spec, key=key))
        decision.private[revision.value_id] = sealed
    return revision is not None


def _encrypting_key(view: View, keyring: Keyring) -> str:
    if dispatcher_lacks(view, keyring.first):
        raise KeyProblem(
            f"the API encrypts with key {keyring.first}, which the dispatcher lacks; give both "
            "the same COVEY_SECRETS_KEY, and restart the dispatcher. Nothing was changed"
        )
    return keyring.first
