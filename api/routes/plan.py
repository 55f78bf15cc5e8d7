"""What an apply would do."""

import asyncio
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from covey.api.apply.admission import checked
from covey.api.apply.services import run_plans
from covey.api.multiregion.plan import plans_elsewhere, rows
from covey.api.routes.services import RegionsQuery, admitted
from covey.api.server.inputs import Context, read_json
from covey.api.server.openapi import shapes
from covey.api.server.responses import json_response
from covey.schemas import Manifest
from covey.schemas.api.plan import PlanAnswer

router = APIRouter(prefix="/v1")


@router.post("/plan", openapi_extra=shapes(PlanAnswer, body_items=Manifest))
async def plan(
    context: Context, request: Request, query: Annotated[RegionsQuery, Query()]
) -> Response:
    """Say what applying the same body would do. Nothing is stored."""
    manifests = await asyncio.to_thread(checked, await read_json(request))
    skip = query.skip_regions
    manifests = admitted(await context.fresh(), context.region, manifests, skip)
    regional = [manifest for manifest in manifests if manifest.spec.multiregion]
    own, prechecks = await asyncio.gather(
        run_plans(context, manifests), plans_elsewhere(context, regional, skip, adopt=query.adopt)
    )
    view = await context.fresh()
    items = (
        replace(found, regions=rows(view, manifest, found, prechecks, skip, context.region))
        if manifest.spec.multiregion
        else found
        for manifest, found in zip(manifests, own, strict=True)
    )
    return json_response(PlanAnswer(items=tuple(items)))
