"""The health of the API process itself, and Prometheus metrics."""

import asyncio

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from covey.api.auth.access import requires
from covey.api.metrics import ClusterState
from covey.api.read.objects import fresh_for
from covey.api.server.inputs import Context
from covey.schemas import Service
from covey.schemas.objects.kind_info import Access

probes = APIRouter(default_response_class=PlainTextResponse)


@probes.get("/healthz")
@requires(Access.OPEN)
async def healthz() -> str:
    """The process answers."""
    return "ok\n"


@probes.get("/readyz")
@requires(Access.OPEN)
async def readyz(context: Context) -> str:
    """The process can read the store."""
    await context.fresh()
    return "ok\n"


router = APIRouter(default_response_class=PlainTextResponse)


@router.get("/metrics")
@requires(Access.READ_ALL)
async def metrics(context: Context) -> Response:
    """The API process's metrics, and the cluster's, which are built at each scrape."""
    view, leaders = await fresh_for(context, Service)
    state = ClusterState.of(context.region, view, leaders)
    text = await asyncio.to_thread(generate_latest, state)  # Many services take a while.
    return Response(
        text + generate_latest(), 200, {"Cache-Control": "no-store"}, CONTENT_TYPE_LATEST
    )
