"""The health and metrics of the API process itself."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from .inputs import ThisRegion

probes = APIRouter(default_response_class=PlainTextResponse)
router = APIRouter(default_response_class=PlainTextResponse)


@probes.get("/healthz")
async def healthz() -> str:
    """The process answers."""
    return "ok\n"


@probes.get("/readyz")
async def readyz(region: ThisRegion) -> str:
    """The process can read the store."""
    await region.fresh()
    return "ok\n"


@router.get("/metrics")
async def metrics() -> Response:
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
