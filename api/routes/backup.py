"""A consistent copy of the store."""

from fastapi import APIRouter, Response

from covey.api.auth.access import requires
from covey.api.server.inputs import NO_PARAMETERS, Context
from covey.api.server.responses import json_response
from covey.bus.backup.take import take_backup
from covey.schemas.api.backup import Backup
from covey.schemas.objects.kind_info import Access

router = APIRouter(prefix="/v1", dependencies=[NO_PARAMETERS])


@router.get("/backup", response_model=Backup)
@requires(Access.ADMIN)
async def get_backup(context: Context) -> Response:
    """The region's whole state at one moment, its keys included. `covey restore` reads it."""
    return json_response(await take_backup(context.bus, context.region))
