"""The list, get and delete routes of every kind that the registry serves."""

from typing import Annotated, Any, cast

from fastapi import APIRouter, Depends, Query, Response
from pydantic import AfterValidator

from covey.api.auth.access import requires
from covey.api.auth.caller import caller
from covey.api.read.lists import ListQuery, query_of, select
from covey.api.read.objects import Wait, find, fresh_for, object_response, served
from covey.api.secrets.users import refuse_if_in_use
from covey.api.server.inputs import Context, Name
from covey.api.server.responses import encode, json_response, list_response
from covey.bus.cache.view import View
from covey.controllers.domain.nodes import remove_node
from covey.controllers.domain.volumes.slots import remove_volume
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Config, Node, Secret, Service, Stack, Task, Volume
from covey.schemas.api.core import ObjectList, ServedKinds
from covey.schemas.api.events import after_commit
from covey.schemas.objects.kind_info import Access, Resource
from covey.schemas.objects.kinds import RESOURCES, Kind, Stored
from covey.schemas.objects.metadata import object_key
from covey.schemas.objects.region import Region

router = APIRouter(prefix="/v1")

_OWN_DELETE_ROUTE = (Service, Stack, Region)
_DELETE_NOTES: dict[Kind, str] = {
    Node: "Its tasks are orphaned afterwards.",
    Volume: "Its users may start anywhere, empty. The data stays in its agent's `volumes/UID`.",
    Secret: "Refused while it is in use.",
    Config: "Refused while it is in use.",
}


@router.get("/kinds")
@requires(Access.READ)
async def list_kinds() -> ServedKinds:
    """The kinds of object that this token may list, and the columns to show them by."""
    grant = caller().grant
    return ServedKinds.of(r for r in RESOURCES.values() if r.read.allows(grant))


def object_routes() -> APIRouter:
    generated = APIRouter(prefix="/v1")
    for resource in RESOURCES.values():
        _add_list(generated, resource)
        _add_get_and_delete(generated, resource)
    return generated


def _add_list(router: APIRouter, resource: Resource) -> None:
    kind: Kind = resource.model

    @requires(resource.read)
    async def list_objects(context: Context, query: ListQuery) -> Response:
        view, leaders = await fresh_for(context, kind)
        items, more = select(view, kind, query, caller().grant)
        if kind is Task:
            texts = map(context.encoded_tasks.of, items)
        else:
            texts = (encode(served(context, each, leaders)) for each in items)
        return list_response(texts, position=after_commit(*context.cache.position), **more)

    # FastAPI takes the parameters from the annotation, and they differ by kind.
    list_objects.__annotations__["query"] = Annotated[query_of(resource), Query()]
    plural, shape = resource.plural, cast("Any", ObjectList)[kind]
    router.get(f"/{plural}", name=f"list_{plural}", response_model=shape)(list_objects)


async def _namespace_in_path(namespace: Name) -> str:
    return namespace


async def _no_namespace() -> None:
    return None


def _add_get_and_delete(router: APIRouter, resource: Resource) -> None:
    kind: Kind = resource.model
    scope = "/namespaces/{namespace}" if resource.namespaced else ""
    path = f"{scope}/{resource.plural}/{{name}}"
    in_path = Depends(_namespace_in_path if resource.namespaced else _no_namespace)
    valid = AfterValidator(resource.check_name)

    @router.get(path, name=f"get_{resource.singular}", response_model=kind)
    @requires(resource.read)
    async def _(
        context: Context,
        namespace: Annotated[str | None, in_path],
        name: Annotated[str, valid],
        query: Wait,
    ) -> Response:
        if query.after is not None:
            await context.changed(kind, object_key(namespace, name), query.after, query.wait)
        return await object_response(context, kind, namespace, name)

    if resource.write is None or kind in _OWN_DELETE_ROUTE:
        return
    note = _DELETE_NOTES.get(kind, "")

    @router.delete(
        path,
        name=f"delete_{resource.singular}",
        description=f"Delete it, and give it as it last was stored. {note}".strip(),
        response_model=kind,
    )
    @requires(resource.write)
    async def _(
        context: Context, namespace: Annotated[str | None, in_path], name: Annotated[str, valid]
    ) -> Response:
        def decide(view: View, decision: Decision, moment: Moment) -> Stored:
            obj = find(view, kind, namespace, name)
            _delete(view, obj, context.region, decision, moment)
            return context.cache.with_revision(obj)

        return json_response(await context.write(decide))


def _delete(view: View, obj: Stored, here: str, decision: Decision, moment: Moment) -> None:
    match obj:
        case Node():
            remove_node(obj, decision, moment)
        case Volume():
            remove_volume(view, obj, decision)
        case Secret() | Config():
            refuse_if_in_use(view, obj, here)
            decision.delete(obj)
        case _:
            decision.delete(obj)
