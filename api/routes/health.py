"""The health of the API process itself."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from covey.api.server.inputs import ThisRegion

probes = APIRouter(default_response_class=PlainTextResponse)


@probes.get("/healthz")
async def healthz() -> str:
    """The process answers."""
    return "ok\n"


@probes.get("/readyz")
async def readyz(region: ThisRegion) -> str:
    """The process can read the store."""
    await region.fresh()
    return "ok\n"
