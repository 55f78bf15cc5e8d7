"""Which endpoints an answer holds."""

from pydantic import Field

from covey.api.auth.caller import caller
from covey.api.read.lists import ListQuery
from covey.api.server.inputs import Name, Parameters
from covey.bus.cache.view import View
from covey.controllers.domain.endpoints import endpoints_of
from covey.schemas import Service
from covey.schemas.api.endpoints import Endpoints


class DiscoveryQuery(Parameters):
    namespace: Name | None = Field(default=None, description="Without it, every namespace.")
    service: Name | None = None
    tag: list[str] = Field(default=[], description="Only endpoints that have all of these tags.")


class EndpointsQuery(DiscoveryQuery, ListQuery):
    pass


def matching(view: View, query: DiscoveryQuery) -> list[Endpoints]:
    """In order of key, so that the same state always gives the same answer."""
    covers = caller().grant.covers
    found = (
        endpoints
        for service in view.all(Service).values()
        if covers(service.metadata.namespace)
        and query.namespace in (None, service.metadata.namespace)
        and query.service in (None, service.metadata.name)
        for endpoints in endpoints_of(view, service)
        if all(tag in endpoints.tags for tag in query.tag)
    )
    return sorted(found, key=lambda endpoints: endpoints.key)


def page_of(view: View, query: EndpointsQuery) -> tuple[list[Endpoints], dict[str, str]]:
    terms = query.terms()
    chosen = {
        endpoints.key: endpoints
        for endpoints in matching(view, query)
        if endpoints.key > query.after
        and all(term.holds(endpoints.metadata.labels) for term in terms)
    }
    return query.page(chosen)
