"""Running a forecast without holding up other requests."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random

from ..controllers.forecast import copy_of, forecast
from ..controllers.runtime.decision import Moment
from ..schemas import Manifest
from ..schemas.forecast import Forecast
from .region import Region

# Threads of their own, so that long plans cannot take those on which an apply is checked.
_PLANNERS = ThreadPoolExecutor(max_workers=2, thread_name_prefix="plan")


async def forecasts(region: Region, manifests: Sequence[Manifest]) -> list[Forecast]:
    view = copy_of(await region.fresh())  # The cache goes on changing its own view.
    job = partial(forecast, view, manifests, Moment(region.bus.now(), Random()), region=region.name)
    return await asyncio.get_running_loop().run_in_executor(_PLANNERS, job)
