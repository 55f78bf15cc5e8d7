"""A consistent copy of the store."""

from fastapi import APIRouter

from covey.api.auth.access import requires
from covey.api.server.inputs import Context
from covey.bus.backup.take import take_backup
from covey.schemas.api.backup import Backup
from covey.schemas.objects.kind_info import Access

router = APIRouter(prefix="/v1")


@router.get("/backup")
@requires(Access.ADMIN)
async def get_backup(context: Context) -> Backup:
    """The region's whole state at one moment, its keys included. `covey restore` reads it."""
    return await take_backup(context.bus, context.region)
