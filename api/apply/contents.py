"""Applying and planning secrets and configs, whose values appear in no answer."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from covey.api.apply.objects import label_changes
from covey.api.auth.caller import caller
from covey.api.context import ApiContext
from covey.api.secrets.values import NewValue, compared, store_value
from covey.bus.cache.view import View
from covey.controllers.domain.secrets import ServicesByContent
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Config, ConfigManifest, Secret, SecretManifest
from covey.schemas.api.core import Applied
from covey.schemas.api.plan import Difference, Plan, TaskCounts
from covey.schemas.manifest.diff import Effect
from covey.schemas.manifest.models.content import ContentSource
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.objects.kind_info import Access, AnyManifest
from covey.schemas.objects.secrets import check_value, content_key


class StoredValue(NamedTuple):
    applied: Applied
    content: str | None
    """Its `content_key`, if the value is a new one."""
    changes: tuple[Difference, ...]

    @property
    def plan(self) -> Plan:
        applied = self.applied
        return Plan(
            kind=applied.kind,
            name=applied.name,
            namespace=applied.namespace,
            outcome=applied.outcome,
            generation=applied.generation - (applied.outcome != "unchanged"),
            changes=self.changes,
            tasks=TaskCounts(),
            desired=0,
            reached=0,
            redeploys=applied.redeploys,
        )


async def new_values(context: ApiContext, manifests: Sequence[AnyManifest]) -> dict[int, NewValue]:
    """By the index of each secret's or config's manifest. Call `context.fresh` first."""
    values: dict[int, NewValue] = {}
    problems: list[Problem] = []
    for index, manifest in enumerate(manifests):
        if isinstance(manifest, SecretManifest | ConfigManifest):
            kind = Secret if isinstance(manifest, SecretManifest) else Config
            try:
                values[index] = NewValue(kind, manifest.metadata, _decoded(manifest.spec))
            except ValueError as error:
                problems.append(Problem(path="spec", message=str(error), document=index))
    if problems:
        raise InvalidManifest(problems)
    return await all_compared(context, values)


async def all_compared(context: ApiContext, values: Mapping[int, NewValue]) -> dict[int, NewValue]:
    """Call `context.fresh` first."""
    return {i: await compared(context, v) if _may_compare(v) else v for i, v in values.items()}


def apply_value(
    view: View,
    context: ApiContext,
    new: NewValue,
    others: Sequence[AnyManifest],
    decision: Decision,
    moment: Moment,
) -> StoredValue:
    """The deployment watcher redeploys the services that use it, and are not among `others`."""
    wanted, before = new.metadata, view.get(new.kind, new.metadata.key)
    obj, outcome = store_value(view, new, context.keyring, decision, moment)
    differs = before is None or before.spec.revision != obj.spec.revision
    content = content_key(new.kind, wanted.name)
    users = set(view.index(ServicesByContent).using(wanted.namespace, content) if differs else ())
    users -= {each.metadata.key for each in others if each.kind == "Service"} if users else users
    applied = Applied(
        kind=new.kind.__name__,
        name=wanted.name,
        namespace=wanted.namespace,
        uid=obj.metadata.uid,
        outcome=outcome,
        generation=obj.metadata.generation or 0,
        version=0,
        redeploys=tuple(key.partition("/")[2] for key in sorted(users)),
    )
    changes = (*label_changes(before, wanted), *(_value_change(new, before) if differs else ()))
    return StoredValue(applied, content if differs else None, changes)


def _value_change(new: NewValue, before: Secret | Config | None) -> Iterator[Difference]:
    change = Difference(path="value", new="(hidden)", effect=Effect.NONE)
    if before is None:
        yield change
    else:
        verdict = "(changed)" if _may_compare(new) else "(not compared for a viewer's token)"
        yield replace(change, old="(hidden)", new=verdict)


def _may_compare(new: NewValue) -> bool:
    """Otherwise a viewer could use plans to test guesses at a secret."""
    return new.kind is Config or Access.DEPLOY.allows(caller().grant)


def _decoded(source: ContentSource) -> bytes:
    if source.text is not None:
        value = source.text.encode()
    elif source.base64 is not None:
        try:
            value = base64.b64decode("".join(source.base64.split()), validate=True)
        except ValueError:
            raise ValueError("its base64 is not valid") from None
    else:
        raise ValueError("only the command line reads files and variables; send text or base64")
    return check_value(value, allow_empty=source.allow_empty)
