"""What an apply would do."""

import asyncio
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from covey.api.apply.admission import checked
from covey.api.apply.services import run_plans
from covey.api.multiregion.plan import plans_elsewhere, rows
from covey.api.routes.services import RegionsQuery, admitted
from covey.api.server.inputs import ThisRegion, read_json
from covey.api.server.openapi import shapes
from covey.api.server.responses import answer
from covey.schemas import Manifest
from covey.schemas.api.plan import PlanAnswer

router = APIRouter(prefix="/v1")


@router.post("/plan", openapi_extra=shapes(PlanAnswer, body_items=Manifest))
async def plan(
    region: ThisRegion, request: Request, query: Annotated[RegionsQuery, Query()]
) -> Response:
    """Say what applying the same body would do. Nothing is stored."""
    manifests = await asyncio.to_thread(checked, await read_json(request))
    skip = query.skip_regions
    manifests = admitted(await region.fresh(), region.name, manifests, skip)
    regional = [manifest for manifest in manifests if manifest.spec.multiregion]
    own, heard = await asyncio.gather(
        run_plans(region, manifests), plans_elsewhere(region, regional, skip, adopt=query.adopt)
    )
    view = await region.fresh()
    items = (
        replace(found, regions=rows(view, manifest, found, heard, skip, region.name))
        if manifest.spec.multiregion
        else found
        for manifest, found in zip(manifests, own, strict=True)
    )
    return answer(PlanAnswer(items=tuple(items)))
