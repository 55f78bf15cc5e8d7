"""Listing, reading and deleting volumes. The scheduler creates them."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from covey.api.read.lists import NamespacedQuery
from covey.api.routes.objects import Wait, find, get_object, list_objects
from covey.api.server.inputs import NO_PARAMETERS, Context, Name, NodeName, ObjectName
from covey.api.server.openapi import shapes
from covey.api.server.responses import json_response
from covey.bus.cache.view import View
from covey.controllers.domain.volumes.slots import remove_volume
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas.objects.kinds import Stored
from covey.schemas.objects.volume import Volume

router = APIRouter(prefix="/v1")

_ONE = "/namespaces/{namespace}/volumes/{name}"


class VolumeQuery(NamespacedQuery):
    node: NodeName | None = None

    def admits(self, obj: Stored) -> bool:
        assert isinstance(obj, Volume)
        return (
            self.namespace in (None, obj.metadata.namespace)
            and self.service in (None, obj.spec.service)
            and self.node in (None, obj.spec.node)
        )


@router.get("/volumes", openapi_extra=shapes(items=Volume))
async def list_volumes(context: Context, query: Annotated[VolumeQuery, Query()]) -> Response:
    return await list_objects(context, Volume, query)


@router.get(_ONE, openapi_extra=shapes(Volume))
async def get_volume(context: Context, namespace: Name, name: ObjectName, query: Wait) -> Response:
    return await get_object(context, Volume, namespace, name, query)


@router.delete(_ONE, dependencies=[NO_PARAMETERS], openapi_extra=shapes(Volume))
async def delete_volume(context: Context, namespace: Name, name: ObjectName) -> Response:
    """Let its slot start anywhere, empty. The data stays in its agent's `volumes/UID`."""

    def decide(view: View, decision: Decision, _: Moment) -> Volume:
        volume = find(view, Volume, namespace, name)
        remove_volume(view, volume, decision)
        return context.cache.with_revision(volume)

    return json_response(await context.write(decide))
