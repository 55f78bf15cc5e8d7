"""What a new version takes over from an earlier one: secrets, configs and builds of images."""

from collections.abc import Iterable, Mapping

from covey.bus.cache.view import View
from covey.controllers.domain.secrets import current_revisions
from covey.controllers.domain.services.versions import spec_changes
from covey.schemas import ServiceVersion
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
    current = current_revisions(view, earlier.metadata.namespace, earlier.spec)
    return earlier.contents | {key: now for key, now in current.items() if is_secret(key)}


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


def _configs(contents: Mapping[str, str]) -> dict[str, str]:
    return {key: revision for key, revision in contents.items() if not is_secret(key)}
