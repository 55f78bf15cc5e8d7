"""Which revisions of secrets and configs a version uses, and who uses each."""

from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import replace
from typing import NamedTuple

from covey.bus.cache.view import Index, View, count_in
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Service, ServiceSpec, ServiceVersion
from covey.schemas.objects.metadata import object_key
from covey.schemas.objects.secrets import (
    HELD_KEYS,
    Config,
    ContentRevision,
    HeldKeys,
    Secret,
    keys_used,
    spoken,
)


class ChosenRevisions(NamedTuple):
    """A version's `contents` and `passed_over`."""

    contents: dict[str, str]
    passed_over: dict[str, str]


class ServicesByContent(Index):
    """The keys of the services whose spec in force uses a secret or config."""

    kinds = (Service,)

    def __init__(self) -> None:
        self._users: dict[tuple[str | None, str], dict[str, int]] = {}
        self.services: dict[str, dict[str, int]] = {}
        """What each service uses, for those that use any."""

    def using(self, namespace: str | None, content: str) -> Set[str]:
        return self._users.get((namespace, content), {}).keys()

    def update(self, old: Service | None, new: Service | None) -> None:
        if old and new and old.spec is new.spec:
            return
        for service, step in ((old, -1), (new, +1)):
            if service:
                namespace, key = service.metadata.namespace, service.metadata.key
                for content in keys_used(service.spec.task):
                    count_in(self._users, (namespace, content), key, step)
                    count_in(self.services, key, content, step)


class PinnedRevisions(Index):
    """How many versions use each revision."""

    kinds = (ServiceVersion,)

    def __init__(self) -> None:
        self.counts = Counter[str]()

    def update(self, old: ServiceVersion | None, new: ServiceVersion | None) -> None:
        self.counts.update(new.contents.values() if new else ())
        for revision in old.contents.values() if old else ():
            self.counts[revision] -= 1
            if not self.counts[revision]:
                del self.counts[revision]


def find_content(view: View, namespace: str | None, content: str) -> Secret | Config | None:
    kind, _, name = content.partition("/")
    return view.get(Secret if kind == "secret" else Config, object_key(namespace, name))


def current_revisions(view: View, namespace: str | None, spec: ServiceSpec) -> dict[str, str]:
    """The current revision of each secret and config that the spec uses, and that exists."""
    found = {content: find_content(view, namespace, content) for content in keys_used(spec.task)}
    return {content: obj.spec.revision for content, obj in found.items() if obj}


def untried_revisions(
    view: View, version: ServiceVersion, retry: str | None = None
) -> dict[str, str]:
    """The current revisions that the version lacks. Any it passed over is left out, bar `retry`."""
    known = version.contents | {k: v for k, v in version.passed_over.items() if k != retry}
    current = current_revisions(view, version.metadata.namespace, version.spec)
    return {content: now for content, now in current.items() if known.get(content) != now}


def choose_revisions(
    view: View,
    namespace: str,
    spec: ServiceSpec,
    leaving: ServiceVersion | None,
    keep: Mapping[str, str],
) -> ChosenRevisions:
    """The revisions in `keep`, and the current ones for the rest. One that is missing has none."""
    current = current_revisions(view, namespace, spec)
    chosen = current | {each: keep[each] for each in keys_used(spec.task) if each in keep}
    # A value that was set meanwhile, and never tried, is not passed over: it is deployed next.
    tried = current | (leaving.contents | leaving.passed_over if leaving else {})
    passed_over = {
        content: now
        for content, now in current.items()
        if now != chosen[content] and now == tried[content]
    }
    return ChosenRevisions(chosen, passed_over)


def why_unusable(
    view: View, namespace: str, spec: ServiceSpec, revisions: Mapping[str, str]
) -> str | None:
    """Why tasks with these revisions could not start. The text follows the service's name."""
    if missing := [each for each in dict.fromkeys(keys_used(spec.task)) if each not in revisions]:
        kind, _, name = missing[0].partition("/")
        scope = "" if namespace == "default" else f" -n {namespace}"
        return (
            f"uses {', '.join(map(spoken, missing))}, which "
            f"{'does' if len(missing) == 1 else 'do'} not exist in namespace {namespace}; "
            f"create {'it' if len(missing) == 1 else 'each'} first, with "
            f"`covey {kind} set {name}{scope}`"
        )
    for content, revision in revisions.items():
        key = view.all(ContentRevision)[revision].spec.key
        if key and dispatcher_lacks(view, key):
            return (
                f"uses {spoken(content)}, which is encrypted with key {key}, and the dispatcher "
                "lacks that key; add it to the dispatcher's COVEY_SECRETS_KEY"
            )
    return None


def dispatcher_lacks(view: View, key: str) -> bool:
    held = view.get(HeldKeys, HELD_KEYS)
    return held is not None and key not in held.spec.fingerprints


def guard_revisions(
    view: View, namespace: str, revisions: Mapping[str, str], decision: Decision, moment: Moment
) -> None:
    """Make a new version conflict with the collection of a revision that it uses."""
    for content, revision in revisions.items():
        obj = find_content(view, namespace, content)
        if obj and obj.spec.revision == revision:
            decision.guard(obj, "spec")
        else:
            stored = view.all(ContentRevision)[revision]
            decision.update(stored, spec=replace(stored.spec, restored_at=moment.now))


def is_needed(view: View, revision: ContentRevision) -> bool:
    name = revision.metadata.name
    obj = find_content(view, revision.spec.namespace, revision.spec.content)
    return bool(obj and obj.spec.revision == name) or name in view.index(PinnedRevisions).counts
