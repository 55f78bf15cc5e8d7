"""A consistent copy of the store."""

from fastapi import APIRouter, Response

from ..bus.backup import take_backup
from ..schemas.backup import Backup
from .documents import answer
from .inputs import NO_PARAMETERS, ThisRegion
from .openapi import shapes

router = APIRouter(prefix="/v1", dependencies=[NO_PARAMETERS])


@router.get("/backup", openapi_extra=shapes(Backup))
async def get_backup(region: ThisRegion) -> Response:
    """The region's whole state at one moment, its keys included. `covey restore` reads it."""
    return answer(await take_backup(region.bus, region.name))
