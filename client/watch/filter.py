"""What a watch knows, and what each event means to its caller."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple

from covey.client.errors import Invalid
from covey.schemas import Service, Task, Volume
from covey.schemas.api.events import Event
from covey.schemas.base import adapter
from covey.schemas.objects.kinds import S
from covey.schemas.selectors import labels_of, parse_selector


@dataclass(frozen=True, slots=True)
class Snapshot(Generic[S]):
    """Everything that matches. It replaces all that was known before."""

    items: list[S]
    position: str
    reset: str | None = None
    """Why changes may have been missed. None for a watch's first snapshot."""


@dataclass(frozen=True, slots=True)
class Change(Generic[S]):
    type: Literal["created", "updated", "deleted"]
    """An object that comes to match the watch is `created`; one that ceases to is `deleted`."""
    object: S
    position: str


class Scope(NamedTuple):
    name: str | None = None
    namespace: str | None = None
    service: str | None = None
    selector: str | None = None
    node: str | None = None
    job: str | None = None
    run: str | None = None

    @property
    def query(self) -> dict[str, str | None]:
        """The filters that the API applies, to lists and to the feed alike."""
        return {
            "namespace": self.namespace,
            "service": self.service,
            "job": self.job,
            "run": self.run,
        }


def object_of(event: Event, kind: type[S]) -> S:
    return adapter(kind).validator.validate_python(event.data, extra="ignore")


class WatchFilter(Generic[S]):
    """Applies the filters that an object can move in and out of: labels, and its node."""

    def __init__(self, scope: Scope) -> None:
        try:
            self._terms = parse_selector(scope.selector) if scope.selector else []
        except ValueError as error:
            raise Invalid(f"selector: {error}", 400) from None
        self._node = scope.node
        self._complete = False
        """A watch that began at a position knows only the objects that have changed since."""
        self._all: dict[str, S] = {}
        self.matching: dict[str, S] = {}
        self.services: dict[str, Service] = {}

    def fill(self, objects: Iterable[S]) -> None:
        self._complete = True
        self._all = {obj.metadata.key: obj for obj in objects}
        self.matching = {key: obj for key, obj in self._all.items() if self._admits(obj)}

    def take(self, verb: str, obj: S, position: str) -> list[Change[S]]:
        key = obj.metadata.key
        if self._complete or key in self._all:
            matched = key in self.matching
        else:
            matched = verb != "created" and self._admits(obj)
        if verb == "deleted":
            self._all.pop(key, None)
        else:
            self._all[key] = obj
        if verb != "deleted" and self._admits(obj):
            self.matching[key] = obj
            return [Change("updated" if matched else "created", obj, position)]
        self.matching.pop(key, None)
        return [Change("deleted", obj, position)] if matched else []

    def take_service(self, verb: str, service: Service, position: str) -> list[Change[S]]:
        """Tasks and deployments are selected by their service's labels too."""
        old, new = self.services.pop(service.metadata.key, None), service.metadata
        if verb != "deleted":
            self.services[new.key] = service
            if old and (old.metadata.uid, old.metadata.labels) == (new.uid, new.labels):
                return []
        moved = [
            obj for key, obj in self._all.items() if self._admits(obj) != (key in self.matching)
        ]
        return [change for obj in moved for change in self.take("updated", obj, position)]

    def _admits(self, obj: S) -> bool:
        if self._node is not None:
            node = obj.node if isinstance(obj, Task) else isinstance(obj, Volume) and obj.spec.node
            if node != self._node:
                return False
        return all(term.holds(labels_of(obj, self.services)) for term in self._terms)
