"""A service's versions: the current one, and what it takes to go from one to another."""

from collections.abc import Mapping
from dataclasses import replace

from covey.bus.cache.view import Index, View
from covey.controllers.domain.services.replicas import override_of
from covey.controllers.domain.template_specs import is_fenced
from covey.schemas import Deployment, Service, ServiceSpec, ServiceVersion
from covey.schemas.manifest.diff import Effect, FieldChange, field_changes


def version_of(view: View, service: Service, number: int) -> ServiceVersion:
    """The target, the last good version and those of tasks are always kept."""
    return view.all(ServiceVersion)[service.version_key(number)]


def current_version(view: View, service: Service) -> ServiceVersion:
    return version_of(view, service, service.rollout.version)


def current_deployment(view: View, service: Service) -> Deployment:
    deployment = view.get(Deployment, service.deployment_key)
    assert deployment, "a service and its deployment are written in one commit"
    return deployment


def spec_changes(old: ServiceSpec, new: ServiceSpec) -> list[FieldChange]:
    changes = list(field_changes(old, new, "spec."))
    if not is_fenced(old):
        return changes
    # The dispatcher waits out a fence by the task's delay and grace, so those must never change.
    return [
        change._replace(effect=Effect.REPLACE)
        if change.path in ("spec.task.stop.delay", "spec.task.stop.grace")
        else change
        for change in changes
    ]


def content_changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[FieldChange]:
    """The secrets and configs that two versions both use, in different revisions."""
    return [
        FieldChange(content, f"revision {old[content][:8]}", f"revision {now[:8]}", Effect.REPLACE)
        for content, now in new.items()
        if old.get(content, now) != now
    ]


def effect_between(old: ServiceVersion, new: ServiceVersion) -> Effect:
    if old.restarted_in != new.restarted_in or old.contents != new.contents:
        return Effect.REPLACE
    effects = {change.effect for change in spec_changes(old.spec, new.spec)}
    return next((e for e in (Effect.REPLACE, Effect.IN_PLACE) if e in effects), Effect.NONE)


class Effects(Index):
    """Remembers `effect_between`, which a rollout would otherwise work out at every step."""

    kinds = (ServiceVersion,)

    def __init__(self) -> None:
        self._to: dict[str, dict[str, Effect]] = {}

    def between(self, old: ServiceVersion, new: ServiceVersion) -> Effect:
        known = self._to.setdefault(new.metadata.uid, {})
        if old.metadata.uid not in known:
            known[old.metadata.uid] = effect_between(old, new)
        return known[old.metadata.uid]

    def update(self, old: ServiceVersion | None, new: ServiceVersion | None) -> None:
        if old:
            self._to.pop(old.metadata.uid, None)


def version_spec(spec: ServiceSpec, region: str | None) -> ServiceSpec:
    """The spec as a version stores it: with this region's `env`, and without `replicas`."""
    own = override_of(spec, region)
    env = spec.task.env | own.env if own else spec.task.env
    return replace(spec, replicas=None, multiregion=None, task=replace(spec.task, env=env))
