"""Which objects a list holds: filters, label selectors and pages."""

import base64
from collections.abc import Iterable, Mapping
from typing import Annotated, TypeVar

from pydantic import AfterValidator, Field

from covey.api.server.inputs import Name, NodeName, ObjectName, Parameters
from covey.bus.cache.view import View
from covey.controllers.domain.indexes import (
    DeploymentsByService,
    TasksByNode,
    TasksByService,
)
from covey.controllers.domain.jobs.indexes import RunsByJob, TasksByRun
from covey.schemas import Deployment, Run, Service, Task, Volume
from covey.schemas.objects.kind_info import Resource
from covey.schemas.objects.kinds import Kind, Stored
from covey.schemas.objects.metadata import SERVICE, object_key
from covey.schemas.objects.token import Grant
from covey.schemas.selectors import Term, labels_of, parse_selector

T = TypeVar("T")


def _check_selector(selector: str) -> str:
    parse_selector(selector)
    return selector


_TOKEN_PREFIX = "after "


def _token_after(key: str) -> str:
    return base64.urlsafe_b64encode((_TOKEN_PREFIX + key).encode()).decode().rstrip("=")


def _key_of_token(token: str) -> str:
    try:
        text = base64.urlsafe_b64decode(token + "==").decode()
    except ValueError:
        text = ""
    if token and not text.startswith(_TOKEN_PREFIX):
        raise ValueError("is not a value that an earlier page gave")
    return text.removeprefix(_TOKEN_PREFIX)


class ListQuery(Parameters):
    selector: list[Annotated[str, AfterValidator(_check_selector)]] = Field(
        default=[], description="Terms `k=v`, `k!=v`, `k` or `!k`, joined by commas. All must hold."
    )
    limit: int | None = Field(default=None, ge=1, description="Without it, the list is complete.")
    after: Annotated[str, AfterValidator(_key_of_token)] = Field(
        default="", alias="continue", description="The `continue` of the page before."
    )

    def candidates(self, view: View, kind: Kind) -> Iterable[Stored]:
        return view.all(kind).values()

    def admits(self, obj: Stored) -> bool:
        return True

    def terms(self) -> list[Term]:
        return [term for selector in self.selector for term in parse_selector(selector)]

    def page(self, by_key: Mapping[str, T]) -> tuple[list[T], dict[str, str]]:
        """The first `limit`, and the response's `continue` field if there are more.

        They are in order of key, so an object that exists throughout is on exactly one page.
        """
        keys = sorted(by_key)[: self.limit]
        more = {"continue": _token_after(keys[-1])} if len(keys) < len(by_key) else {}
        return [by_key[key] for key in keys], more


class NamespaceQuery(ListQuery):
    namespace: Name | None = Field(default=None, description="Without it, every namespace.")

    def admits(self, obj: Stored) -> bool:
        return self.namespace in (None, obj.metadata.namespace)


class ServiceQuery(NamespaceQuery):
    service: Name | None = None

    def candidates(self, view: View, kind: Kind) -> Iterable[Stored]:
        if self.namespace and self.service:
            key = object_key(self.namespace, self.service)
            if kind is Task:
                return view.index(TasksByService)[key].values()
            if kind is Deployment:
                return view.index(DeploymentsByService)[key].values()
        return super().candidates(view, kind)

    def admits(self, obj: Stored) -> bool:
        if self.namespace not in (None, obj.metadata.namespace):
            return False
        if self.service is None:
            return True
        if isinstance(obj, Task | Deployment | Volume):
            return obj.service_key == object_key(obj.metadata.namespace, self.service)
        if isinstance(obj, Run):
            return obj.metadata.owner_kind == SERVICE and obj.spec.job == self.service
        return obj.metadata.name == self.service


class RunQuery(ServiceQuery):
    job: Name | None = Field(
        default=None, description="A job's runs, or a service's hooks and one-offs."
    )
    finished: bool | None = None

    def candidates(self, view: View, kind: Kind) -> Iterable[Stored]:
        if self.namespace and (name := self.job or self.service):
            return view.index(RunsByJob)[object_key(self.namespace, name)].values()
        return super().candidates(view, kind)

    def admits(self, obj: Stored) -> bool:
        assert isinstance(obj, Run)
        return (
            super().admits(obj)
            and self.job in (None, obj.spec.job)
            and self.finished in (None, obj.finished)
        )


class VolumeQuery(ServiceQuery):
    node: NodeName | None = None

    def candidates(self, view: View, kind: Kind) -> Iterable[Stored]:
        """A service's volumes include the shared ones that it uses."""

        def is_used(volume: Volume) -> bool:
            user = view.get(Service, object_key(volume.metadata.namespace, self.service or ""))
            return user is not None and volume.spec.name in user.spec.task.shared_volume_names

        volumes = view.all(Volume).values()
        return (v for v in volumes if not (self.service and v.spec.shared) or is_used(v))

    def admits(self, obj: Stored) -> bool:
        assert isinstance(obj, Volume)
        selected = NamespaceQuery.admits(self, obj) if obj.spec.shared else super().admits(obj)
        return selected and self.node in (None, obj.spec.node)


class TaskQuery(ServiceQuery):
    node: NodeName | None = None
    job: Name | None = Field(default=None, description="The tasks of its runs.")
    run: ObjectName | None = None
    live: bool | None = Field(default=None, description="Whether neither finished nor lost.")
    finished: bool | None = Field(default=None, description="A lost task is not finished.")
    surge: bool | None = None
    gave_up: bool | None = Field(default=None, alias="gaveUp")

    def candidates(self, view: View, kind: Kind) -> Iterable[Stored]:
        if self.node:
            return view.index(TasksByNode)[self.node].values()
        if self.run and (run := view.get(Run, object_key(self.namespace, self.run))):
            return view.index(TasksByRun)[run.metadata.uid].values()
        return super().candidates(view, kind)

    def admits(self, obj: Stored) -> bool:
        assert isinstance(obj, Task)
        attempt = obj.spec.attempt
        return (
            super().admits(obj)
            and self.job in (None, attempt and attempt.job)
            and self.run in (None, attempt and obj.spec.service)
            and self.node in (None, obj.node)
            and self.live in (None, not obj.finished and not obj.status.lost)
            and self.finished in (None, obj.finished)
            and self.surge in (None, obj.spec.surge)
            and self.gave_up in (None, obj.spec.gave_up)
        )


_QUERIES = {
    Service: ServiceQuery,
    Deployment: ServiceQuery,
    Task: TaskQuery,
    Volume: VolumeQuery,
    Run: RunQuery,
}


def query_of(resource: Resource) -> type[ListQuery]:
    return _QUERIES.get(resource.model) or (NamespaceQuery if resource.namespaced else ListQuery)


def select(
    view: View, kind: Kind, query: ListQuery, grant: Grant
) -> tuple[list[Stored], dict[str, str]]:
    terms = query.terms()
    chosen = {
        key: obj
        for obj in query.candidates(view, kind)
        if (key := obj.metadata.key) > query.after
        and grant.covers(obj.metadata.namespace)
        and query.admits(obj)
        and all(term.holds(labels_of(obj, view.all(Service))) for term in terms)
    }
    return query.page(chosen)
