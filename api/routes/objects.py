"""Reading objects, one at a time or as lists."""

from typing import Annotated, NamedTuple, Self, cast

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import Field

from covey.api.auth.caller import caller
from covey.api.context import ApiContext
from covey.api.read.lists import ListQuery, NamespacedQuery, TaskQuery, select
from covey.api.server.inputs import (
    NO_PARAMETERS,
    Context,
    Name,
    NodeName,
    ObjectName,
    Parameters,
)
from covey.api.server.openapi import shapes
from covey.api.server.responses import encoded_list_response, json_response, list_response
from covey.bus.cache.cache import Cache
from covey.bus.cache.view import View
from covey.schemas import (
    Config,
    Deployment,
    Node,
    Secret,
    Service,
    ServiceVersion,
    Task,
    TaskTemplate,
)
from covey.schemas.api.core import MAX_WAIT_SECONDS
from covey.schemas.api.events import after_commit
from covey.schemas.api.served import served_deployment, with_served_status
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.kinds import Kind, S
from covey.schemas.objects.metadata import object_key
from covey.schemas.objects.region import Region
from covey.schemas.wording import closest, quoted

router = APIRouter(prefix="/v1")

_MOST_TO_COMPARE = 1000


class WaitQuery(Parameters):
    after: int | None = Field(
        default=None, ge=0, description="Hold the answer while `metadata.revision` is this."
    )
    wait: float = Field(
        default=30, ge=0, le=MAX_WAIT_SECONDS, description="The most seconds to hold it."
    )


Wait = Annotated[WaitQuery, Query()]


def find(view: View, kind: type[S], namespace: str | None, name: str) -> S:
    """The object, or a 404 that says what may have been meant."""
    caller().require_reading(namespace)
    if obj := view.get(kind, object_key(namespace, name)):
        return obj
    message = f"there is no {kind.__name__.lower()} {quoted(name)}"
    if namespace:
        message += f" in namespace {namespace}"
    federation = view.get(Federation, object_key(namespace, name)) if kind is Service else None
    if federation and federation.plan.regions:
        message += f" in this region; `covey rollout status {name}` shows it in each of its regions"
    # Generated names all look alike, so only chosen ones are worth suggesting.
    elif (
        kind in (Service, Node, Region, Secret, Config)
        and len(others := view.all(kind)) <= _MOST_TO_COMPARE
    ):
        covers = caller().grant.covers
        known = [other.metadata for other in others.values() if covers(other.metadata.namespace)]
        if elsewhere := sorted(str(other.namespace) for other in known if other.name == name):
            message += f"; there is one in namespace {elsewhere[0]}"
        elif meant := closest(name, (o.name for o in known if o.namespace == namespace)):
            message += f"; did you mean {quoted(meant)}?"
    raise HTTPException(404, message)


class ReadView(NamedTuple):
    """The store as it is now. Never keep one across an `await`."""

    cache: Cache
    leaders: frozenset[str]
    region: str

    @classmethod
    async def of(cls, context: ApiContext, kind: Kind) -> Self:
        # Leaders first: the view then holds what each of them wrote in its first pass.
        leaders = await context.bus.leaders() if kind is Service else frozenset[str]()
        await context.fresh()
        return cls(context.cache, leaders, context.region)

    @property
    def view(self) -> View:
        return self.cache.view

    def served(self, obj: S) -> S:
        """An object of the view as users see it."""
        obj = self.cache.with_revision(obj)
        if isinstance(obj, Service):
            return cast("S", with_served_status(obj, self.leaders))
        if isinstance(obj, Deployment):
            return cast("S", served_deployment(obj, self.region))
        return obj


async def object_response(
    context: ApiContext, kind: Kind, namespace: str | None, name: str, status: int = 200
) -> Response:
    current = await ReadView.of(context, kind)
    return json_response(current.served(find(current.view, kind, namespace, name)), status)


async def get_object(
    context: ApiContext, kind: Kind, namespace: str | None, name: str, query: WaitQuery
) -> Response:
    if query.after is not None:
        await context.changed(kind, object_key(namespace, name), query.after, query.wait)
    return await object_response(context, kind, namespace, name)


async def list_objects(context: ApiContext, kind: Kind, query: ListQuery) -> Response:
    current = await ReadView.of(context, kind)
    page = select(current.view, kind, query, caller().grant)
    more = {"continue": page.continues} if page.continues else {}
    position = after_commit(*current.cache.position)
    if kind is Task:
        texts = map(context.encoded_tasks.of, page.items)
        return encoded_list_response(texts, position=position, **more)
    return list_response(map(current.served, page.items), position=position, **more)


@router.get("/services", openapi_extra=shapes(items=Service))
async def list_services(context: Context, query: Annotated[NamespacedQuery, Query()]) -> Response:
    return await list_objects(context, Service, query)


@router.get("/tasks", openapi_extra=shapes(items=Task))
async def list_tasks(context: Context, query: Annotated[TaskQuery, Query()]) -> Response:
    return await list_objects(context, Task, query)


@router.get("/deployments", openapi_extra=shapes(items=Deployment))
async def list_deployments(
    context: Context, query: Annotated[NamespacedQuery, Query()]
) -> Response:
    return await list_objects(context, Deployment, query)


@router.get("/nodes", openapi_extra=shapes(items=Node))
async def list_nodes(context: Context, query: Annotated[ListQuery, Query()]) -> Response:
    return await list_objects(context, Node, query)


@router.get("/regions", openapi_extra=shapes(items=Region))
async def list_regions(context: Context, query: Annotated[ListQuery, Query()]) -> Response:
    """The other regions that this one is joined with."""
    return await list_objects(context, Region, query)


@router.get("/regions/{name}", openapi_extra=shapes(Region))
async def get_region(context: Context, name: Name, query: Wait) -> Response:
    return await get_object(context, Region, None, name, query)


@router.get("/namespaces/{namespace}/services/{name}", openapi_extra=shapes(Service))
async def get_service(context: Context, namespace: Name, name: Name, query: Wait) -> Response:
    return await get_object(context, Service, namespace, name, query)


@router.get("/namespaces/{namespace}/tasks/{name}", openapi_extra=shapes(Task))
async def get_task(context: Context, namespace: Name, name: ObjectName, query: Wait) -> Response:
    return await get_object(context, Task, namespace, name, query)


@router.get(
    "/namespaces/{namespace}/tasks/{name}/template",
    dependencies=[NO_PARAMETERS],
    openapi_extra=shapes(TaskTemplate),
)
async def get_task_template(context: Context, namespace: Name, name: ObjectName) -> Response:
    """`spec.task` of the version that the task has."""
    view = await context.fresh()
    task = find(view, Task, namespace, name)
    return json_response(view.all(ServiceVersion)[task.version_key].spec.task)


@router.get("/namespaces/{namespace}/deployments/{name}", openapi_extra=shapes(Deployment))
async def get_deployment(
    context: Context, namespace: Name, name: ObjectName, query: Wait
) -> Response:
    return await get_object(context, Deployment, namespace, name, query)


@router.get("/nodes/{name}", openapi_extra=shapes(Node))
async def get_node(context: Context, name: NodeName, query: Wait) -> Response:
    return await get_object(context, Node, None, name, query)
