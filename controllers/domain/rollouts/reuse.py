"""What a new version takes over from an earlier one: secrets, configs and builds of images."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from covey.bus.cache.view import View
from covey.controllers.domain.indexes import DeploymentsByService, TasksByVersion
from covey.controllers.domain.rollouts.options import RolloutOptions
from covey.controllers.domain.secrets import newest
from covey.controllers.domain.services.versions import spec_changes, version_spec
from covey.schemas import Service, ServiceSpec, ServiceVersion
from covey.schemas.manifest.diff import Effect
from covey.schemas.objects.secrets import is_secret
from covey.schemas.objects.service import ImagePins


def same_release(view: View, one: ServiceVersion, other: ServiceVersion) -> bool:
    """Whether two versions differ in nothing but their secrets."""
    if builds_differ(view, one, other):
        return False
    return one.spec == other.spec and _configs(one.contents) == _configs(other.contents)


def contents_to_restore(
    view: View, leaving: ServiceVersion, earlier: ServiceVersion, *, keep_secrets: bool = False
) -> dict[str, str]:
    """The revisions for a rollback from one version to another.

    Configs return with the spec that they were written for. A secret may have been changed because
    it leaked, so it returns only where secrets are all that there is to roll back.
    """
    if same_release(view, leaving, earlier) and not keep_secrets:
        return earlier.contents
    current = newest(view, earlier.metadata.namespace, earlier.spec)
    return earlier.contents | {key: now for key, now in current.items() if is_secret(key)}


def contents_to_keep(
    view: View, leaving: ServiceVersion, restored: ServiceVersion | None, occasion: RolloutOptions
) -> Mapping[str, str]:
    """The revisions that the occasion settles. Any others are the current ones."""
    if restored:
        return contents_to_restore(view, leaving, restored, keep_secrets=occasion.keep_secrets)
    if occasion.restart or occasion.rollback_to:
        # The current ones too, unless one has been deleted.
        return leaving.contents | newest(view, leaving.metadata.namespace, leaving.spec)
    return occasion.contents or {}


def restored_version(
    view: View, service: Service, spec: ServiceSpec, occasion: RolloutOptions
) -> ServiceVersion | None:
    """The version that a rollback or an undo returns to, if this region has had it."""
    if occasion.rollback_to:
        named = view.all(ServiceVersion)[service.version_key(occasion.rollback_to)]
        # All regions return to one manifest, which need not be what this one last ran well.
        return named if named.spec == spec else _last_good_with(view, service, spec)
    return _last_good_with(view, service, spec) if occasion.undo else None


def _last_good_with(view: View, service: Service, spec: ServiceSpec) -> ServiceVersion | None:
    good = (
        view.get(ServiceVersion, each.version_key)
        for each in view.index(DeploymentsByService)[service.metadata.key].values()
        if each.metadata.owner == service.as_owner and each.proved
    )
    alike = (version for version in good if version and version.spec == spec)
    return max(alike, key=lambda version: version.metadata.generation or 0, default=None)


def builds_of(view: View, version: ServiceVersion | None) -> ImagePins | None:
    return view.get(ImagePins, version.metadata.key) if version else None


def builds_differ(view: View, one: ServiceVersion | None, other: ServiceVersion | None) -> bool:
    ours, theirs = builds_of(view, one), builds_of(view, other)
    return ours is not None and theirs is not None and ours.spec != theirs.spec


def builds_to_keep(
    view: View, version: ServiceVersion, earlier: Iterable[ServiceVersion | None]
) -> ImagePins | None:
    """The pins of the first earlier version from which only a secret or config replaces tasks."""
    for each in earlier:
        if (pins := builds_of(view, each)) and each and each.restarted_in == version.restarted_in:
            changes = spec_changes(each.spec, version.spec)
            if all(change.effect is not Effect.REPLACE for change in changes):
                return pins
    return None


def retries_dead_build(
    view: View, failed: ServiceVersion, spec: ServiceSpec, occasion: RolloutOptions
) -> bool:
    """Whether a failed spec, of which no task is ready, is applied again: its tag may be fixed."""
    if occasion.rollback_to or occasion.undo or occasion.contents:
        return False
    again = replace(failed, spec=version_spec(spec, occasion.region))
    tasks = view.index(TasksByVersion)[failed.metadata.key].values()
    return bool(builds_to_keep(view, again, [failed])) and not any(t.serving for t in tasks)


def _configs(contents: Mapping[str, str]) -> dict[str, str]:
    return {key: revision for key, revision in contents.items() if not is_secret(key)}
