"""Service discovery. Each route answers 503 rather than give a stale or falsely empty list."""

from dataclasses import replace
from functools import cache, partial
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse

from covey.api.auth.access import requires
from covey.api.context import ApiContext
from covey.api.discovery.prometheus import target_groups
from covey.api.discovery.queries import DiscoveryQuery, EndpointsQuery, matching, page_of
from covey.api.discovery.traefik.config import configuration
from covey.api.server.inputs import Context
from covey.bus.cache.cache import Cache
from covey.bus.cache.view import View
from covey.bus.errors import Unavailable
from covey.controllers.domain.alarms import strangers
from covey.controllers.domain.endpoints import tasks_of
from covey.schemas import Node, Service
from covey.schemas.api.core import ObjectList
from covey.schemas.api.endpoints import Endpoints
from covey.schemas.base import API_VERSION, to_data
from covey.schemas.objects.kind_info import Access
from covey.schemas.objects.metadata import object_key

router = APIRouter(prefix="/v1")

Filters = Annotated[DiscoveryQuery, Query()]


@router.get("/endpoints", response_model=ObjectList[Endpoints])
@requires(Access.READ)
async def list_endpoints(context: Context, query: Annotated[EndpointsQuery, Query()]) -> Response:
    """The addresses of ready tasks, for each service and endpoint name."""
    page, more = page_of(await _trusted(context), query)
    revision_of = cache(partial(_revision, context.cache))
    items = [
        _document(item, revision_of(object_key(item.metadata.namespace, item.service)))
        for item in page
    ]
    return _json({"items": items} | more)


@router.get("/discovery/prometheus")
@requires(Access.READ)
async def discover_for_prometheus(context: Context, query: Filters) -> Response:
    """Targets for Prometheus's `http_sd_configs`."""
    return _json(target_groups(context.region, matching(await _trusted(context), query)))


@router.get("/discovery/traefik")
@requires(Access.READ)
async def discover_for_traefik(context: Context, query: Filters) -> Response:
    """Routes for Traefik's HTTP provider, from the endpoints tagged `traefik.enable=true`."""
    return _json(configuration(matching(await _trusted(context), query)))


async def _trusted(context: ApiContext) -> View:
    """The store, unless it may have been emptied under running tasks."""
    view = await context.fresh()
    if strangers(view).store_lost:
        raise Unavailable(
            "nodes of another store are asking to join, so this one does not know their tasks; "
            "restore a backup. `covey status` names them"
        )
    # The nodes of an emptied store take some seconds to say so, and pollers do not wait.
    if not (view.all(Node) or view.all(Service)):
        raise Unavailable(
            "the store has no nodes and no services; join a node, or if Redis has lost its data, "
            "restore a backup"
        )
    return view


def _revision(store: Cache, service_key: str) -> int:
    """The latest commit to the service, its tasks or their nodes."""
    service = store.view.all(Service)[service_key]
    tasks = tasks_of(store.view, service)
    nodes = (store.view.get(Node, name) for name in {task.node for task in tasks} if name)
    sources = (service, *tasks, *filter(None, nodes))
    return max(store.with_revision(source).metadata.revision or 0 for source in sources)


def _document(endpoints: Endpoints, revision: int) -> dict[str, object]:
    served = replace(endpoints, metadata=replace(endpoints.metadata, revision=revision))
    return {"apiVersion": API_VERSION, "kind": "Endpoints", **to_data(served)}


def _json(data: object) -> Response:
    # It writes UTF-8. Traefik reads the answer as YAML, where JSON's escaped surrogates are errors.
    return JSONResponse(data, headers={"Cache-Control": "no-store"})
