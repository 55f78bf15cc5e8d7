"""What an apply would do."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from random import Random

from fastapi import APIRouter, Request, Response

from ..controllers.forecast import copy_of, forecast
from ..controllers.runtime.decision import Moment
from ..schemas import Manifest
from ..schemas.forecast import PlanAnswer
from ..schemas.reader import check_manifests
from .documents import answer
from .inputs import NO_PARAMETERS, ThisRegion, read_json
from .openapi import shapes

router = APIRouter(prefix="/v1", dependencies=[NO_PARAMETERS])

# Threads of their own, so that long plans cannot take those on which an apply is checked.
_PLANNERS = ThreadPoolExecutor(max_workers=2, thread_name_prefix="plan")


@router.post("/plan", openapi_extra=shapes(PlanAnswer, body_items=Manifest))
async def plan(region: ThisRegion, request: Request) -> Response:
    """Say what applying the same body would do. Nothing is stored."""
    manifests = await asyncio.to_thread(check_manifests, [await read_json(request)])
    view = copy_of(await region.fresh())  # The cache goes on changing its own view.
    moment = Moment(region.bus.now(), Random())
    loop = asyncio.get_running_loop()
    items = await loop.run_in_executor(_PLANNERS, forecast, view, manifests, moment)
    return answer(PlanAnswer(items=tuple(items)))
