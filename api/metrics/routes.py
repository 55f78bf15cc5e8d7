"""Prometheus metrics. The cluster's are built at each scrape, so a deleted object leaves none."""

import asyncio

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from covey.api.metrics.state import ClusterState
from covey.api.routes.objects import ReadView
from covey.api.server.inputs import ThisRegion
from covey.schemas import Service

router = APIRouter(default_response_class=PlainTextResponse)


@router.get("/metrics")
async def metrics(region: ThisRegion) -> Response:
    """The cluster's state, and the API process's own metrics."""
    reading = await ReadView.of(region, Service)
    state = ClusterState.of(region.name, reading.view, reading.leaders)
    text = await asyncio.to_thread(generate_latest, state)  # Many services take a while.
    return Response(
        text + generate_latest(), 200, {"Cache-Control": "no-store"}, CONTENT_TYPE_LATEST
    )
