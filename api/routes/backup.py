"""A consistent copy of the store."""

from fastapi import APIRouter, Response

from covey.api.server.inputs import NO_PARAMETERS, ThisRegion
from covey.api.server.openapi import shapes
from covey.api.server.responses import answer
from covey.bus.backup.take import take_backup
from covey.schemas.api.backup import Backup

router = APIRouter(prefix="/v1", dependencies=[NO_PARAMETERS])


@router.get("/backup", openapi_extra=shapes(Backup))
async def get_backup(region: ThisRegion) -> Response:
    """The region's whole state at one moment, its keys included. `covey restore` reads it."""
    return answer(await take_backup(region.bus, region.name))
