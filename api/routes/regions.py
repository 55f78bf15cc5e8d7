"""Joining this region with others, and parting them."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from covey.api.auth.access import requires
from covey.api.read.objects import find, object_response
from covey.api.server.inputs import Context, Name, Parameters, read_model
from covey.api.server.openapi import request_body
from covey.api.server.responses import json_response
from covey.api.settings import check_nats_urls
from covey.bus.cache.view import View
from covey.bus.crypto.sealing import Channel, Unreadable, new_private_key, public_key_of
from covey.common.tls import split_authority, with_authority
from covey.controllers.domain.regions import peering
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas.errors import NotAllowed, quoted
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.objects.kind_info import Access
from covey.schemas.objects.kinds import RESOURCES
from covey.schemas.objects.region import Invitation, Region

router = APIRouter(prefix="/v1")


class RemovalQuery(Parameters):
    force: bool = Field(
        default=False, description="Even if it has not confirmed the deletion of a service."
    )


@router.get("/invitation")
@requires(Access.ADMIN)
async def get_invitation(context: Context) -> Invitation:
    """What another region needs in order to reach this one. It holds credentials."""
    if context.settings.peer_url is None:
        raise NotAllowed(
            f"{context.region} cannot be joined: start its API with COVEY_PEER_URL, the URL of its "
            "NATS as other regions reach it, with the credentials for peers"
        )
    key = public_key_of((await context.identity()).private_key)
    url = with_authority(context.settings.peer_url, context.settings.ca_file)
    return Invitation(name=context.region, public_key=key.hex(), nats_url=url)


@router.put("/regions/{name}", response_model=Region, openapi_extra=request_body(Invitation))
@requires(Access.ADMIN)
async def add_region(context: Context, name: Name, request: Request) -> Response:
    """Accept another region's invitation. It must accept this one's too."""
    invitation = await read_model(request, Invitation)
    if problems := list(_problems(invitation, name)):
        raise InvalidManifest(problems)

    def decide(view: View, decision: Decision, moment: Moment) -> None:
        peering.add_region(view, context.region, invitation, decision, moment)

    await context.write(decide)
    return await object_response(context, Region, None, name)


@router.delete("/regions/{name}", response_model=Region)
@requires(RESOURCES[Region].write)
async def remove_region(
    context: Context, name: Name, query: Annotated[RemovalQuery, Query()]
) -> Response:
    """Forget a region and its credentials, unless it shares a service with this one."""

    def decide(view: View, decision: Decision, _: Moment) -> Region:
        peer = find(view, Region, None, name)
        peering.remove_region(view, context.region, peer, decision, force=query.force)
        return context.cache.with_revision(peer)

    removed = await context.write(decide)
    await context.drop_old_peers()
    return json_response(removed)


def _problems(invitation: Invitation, name: str) -> Iterator[Problem]:
    if invitation.name != name:
        yield Problem(path="name", message=f"must be the region in the URL, {quoted(name)}")
    try:
        Channel(new_private_key(), bytes.fromhex(invitation.public_key))
    except (ValueError, Unreadable):
        yield Problem(path="publicKey", message="must be a region's key, as 64 hexadecimal digits")
    try:
        check_nats_urls(split_authority(invitation.nats_url)[0])
    except ValueError as error:
        yield Problem(path="natsUrl", message=str(error))
