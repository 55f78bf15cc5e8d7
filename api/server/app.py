"""The HTTP application: which routes there are, and which of them need a token."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.routing import APIRoute

from covey.api import dashboard
from covey.api.auth.access import ACCESS, Access, access_check
from covey.api.context import ApiContext
from covey.api.read import last_lines
from covey.api.routes import (
    backup,
    discovery,
    events,
    exec,
    gc,
    leases,
    logs,
    monitoring,
    nodes,
    objects,
    plan,
    regions,
    rollouts,
    secrets,
    services,
    status,
    tokens,
    volumes,
)
from covey.api.server.errors import handle_errors
from covey.api.server.openapi import component_schemas, error_responses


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


def build_app(context: ApiContext, token: str) -> FastAPI:
    app = _Application(
        title="Covey",
        version=version("covey"),
        docs_url=None,  # Both pages would load scripts from elsewhere.
        redoc_url=None,
        redirect_slashes=False,
        responses=error_responses(),
        generate_unique_id_function=_operation_id,
    )
    app.state.context = context
    handle_errors(app)
    app.include_router(monitoring.probes)
    app.include_router(dashboard.router)
    authorised = access_check(token)
    for module in (
        objects,
        services,
        secrets,
        volumes,
        plan,
        rollouts,
        nodes,
        regions,
        logs,
        last_lines,
        exec,
        backup,
        tokens,
        events,
        leases,
        discovery,
        status,
        gc,
        monitoring,
    ):
        app.include_router(module.router, dependencies=[authorised, leases.FENCE])
    return app
