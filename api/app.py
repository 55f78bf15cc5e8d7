"""The HTTP application: which routes there are, and which of them need the token."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.routing import APIRoute

from . import (
    backup,
    collection,
    contents,
    dashboard,
    discovery,
    events,
    execution,
    leases,
    logs,
    metrics,
    nodes,
    objects,
    peering,
    plan,
    process,
    rollouts,
    services,
    status,
    volumes,
)
from .errors import answer_errors
from .inputs import token_check
from .openapi import component_schemas, error_responses
from .region import Region


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()  # It is built once, and kept.
        if "schemas" not in document["components"]:
            document["components"]["schemas"] = component_schemas()
        return document


def _operation_id(route: APIRoute) -> str:
    return route.name


def build_app(region: Region, token: str) -> FastAPI:
    app = _Application(
        title="Covey",
        version=version("covey"),
        docs_url=None,  # Both pages would load scripts from elsewhere.
        redoc_url=None,
        redirect_slashes=False,
        responses=error_responses(),
        generate_unique_id_function=_operation_id,
    )
    app.state.region = region
    answer_errors(app)
    app.include_router(process.probes)
    app.include_router(dashboard.router)
    authorised = token_check(token)
    for module in (
        objects,
        services,
        contents,
        volumes,
        plan,
        rollouts,
        nodes,
        peering,
        logs,
        execution,
        backup,
        events,
        leases,
        discovery,
        status,
        collection,
        metrics,
    ):
        app.include_router(module.router, dependencies=[authorised, leases.FENCE])
    return app
