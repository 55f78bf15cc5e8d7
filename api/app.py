"""The HTTP application: which routes there are, and which of them need a token."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.routing import APIRoute

from covey.api import (
    backup,
    collection,
    contents,
    dashboard,
    discovery,
    events,
    execution,
    last_lines,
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
    tokens,
    volumes,
)
from covey.api.access import ACCESS, Access, access_check
from covey.api.errors import answer_errors
from covey.api.openapi import component_schemas, error_responses
from covey.api.region import Region


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()  # It is built once, and kept.
        if "schemas" not in document["components"]:
            document["components"]["schemas"] = component_schemas()
            for operations in document["paths"].values():
                for operation in operations.values():
                    operation["x-access"] = ACCESS.get(operation["operationId"], Access.ADMIN)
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
    authorised = access_check(token)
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
        last_lines,
        execution,
        backup,
        tokens,
        events,
        leases,
        discovery,
        status,
        collection,
        metrics,
    ):
        app.include_router(module.router, dependencies=[authorised, leases.FENCE])
    return app
