"""Joining this region with others, and parting them."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from covey.api.routes.objects import find, one
from covey.api.server.inputs import NO_PARAMETERS, Name, Parameters, ThisRegion, read_model
from covey.api.server.openapi import shapes
from covey.api.server.responses import answer
from covey.api.settings import check_nats_urls
from covey.bus.cache.view import View
from covey.bus.crypto.sealing import Channel, Unreadable, new_private_key, public_key_of
from covey.bus.store.side_hash import cluster_identity
from covey.common.tls import split_authority, with_authority
from covey.controllers.domain.errors import NotAllowed
from covey.controllers.domain.regions import peering
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.objects.region import Invitation, Region
from covey.schemas.wording import quoted

router = APIRouter(prefix="/v1")


class RemovalQuery(Parameters):
    force: bool = Field(
        default=False, description="Even if it has not confirmed the deletion of a service."
    )


@router.get("/invitation", dependencies=[NO_PARAMETERS], openapi_extra=shapes(Invitation))
async def get_invitation(region: ThisRegion) -> Response:
    """What another region needs in order to reach this one. It holds credentials."""
    if region.peer_url is None:
        raise NotAllowed(
            f"{region.name} cannot be joined: start its API with COVEY_PEER_URL, the URL of its "
            "NATS as other regions reach it, with the credentials for peers"
        )
    key = public_key_of((await cluster_identity(region.bus, region.seed)).private_key)
    url = with_authority(region.peer_url, region.ca_file)
    return answer(Invitation(name=region.name, public_key=key.hex(), nats_url=url))


@router.put(
    "/regions/{name}", dependencies=[NO_PARAMETERS], openapi_extra=shapes(Region, body=Invitation)
)
async def add_region(region: ThisRegion, name: Name, request: Request) -> Response:
    """Accept another region's invitation. It must accept this one's too."""
    invitation = await read_model(request, Invitation)
    if problems := list(_problems(invitation, name)):
        raise InvalidManifest(problems)

    def decide(view: View, decision: Decision, moment: Moment) -> None:
        peering.add_region(view, region.name, invitation, decision, moment)

    await region.write(decide)
    return await one(region, Region, None, name)


@router.delete("/regions/{name}", openapi_extra=shapes(Region))
async def remove_region(
    region: ThisRegion, name: Name, query: Annotated[RemovalQuery, Query()]
) -> Response:
    """Forget a region and its credentials, unless it shares a service with this one."""

    def decide(view: View, decision: Decision, _: Moment) -> Region:
        peer = find(view, Region, None, name)
        peering.remove_region(view, region.name, peer, decision, force=query.force)
        return region.cache.with_revision(peer)

    removed = await region.write(decide)
    await region.drop_old_peers()
    return answer(removed)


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
