"""The HTTP application: which routes there are, and which of them need a token."""

from importlib.metadata import version

from fastapi import APIRouter, FastAPI
from fastapi.routing import APIRoute

from covey.api import dashboard
from covey.api.auth.access import access_check, declared_access
from covey.api.context import ApiContext
from covey.api.routes import (
    apply,
    discovery,
    events,
    exec,
    leases,
    maintenance,
    monitoring,
    nodes,
    regions,
    secrets,
    services,
    status,
    tasks,
    tokens,
)
from covey.api.routes.objects import object_routes
from covey.api.server.errors import handle_errors
from covey.api.server.inputs import NO_PARAMETERS
from covey.api.server.openapi import Application, reference
from covey.schemas.api.core import ErrorAnswer

_SUBJECTS = (
    apply,
    services,
    secrets,
    nodes,
    regions,
    tasks,
    exec,
    tokens,
    events,
    leases,
    discovery,
    status,
    maintenance,
    monitoring,
)


def build_app(context: ApiContext, token: str) -> FastAPI:
    error = {"application/json": {"schema": reference(ErrorAnswer)}}
    app = Application(
        title="Covey",
        version=version("covey"),
        docs_url=None,  # Both pages would load scripts from elsewhere.
        redoc_url=None,
        redirect_slashes=False,
        responses={"default": {"description": "An error", "content": error}},
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
    )
    app.state.context = context
    handle_errors(app)
    app.include_router(_completed(monitoring.probes))
    app.include_router(dashboard.router)
    guards = [access_check(token), leases.FENCE]
    for router in (object_routes(), *(module.router for module in _SUBJECTS)):
        app.include_router(_completed(router), dependencies=guards)
    return app


def _completed(router: APIRouter) -> APIRouter:
    """Document each route's access, and have one that takes no parameters refuse any."""
    for route in router.routes:
        assert isinstance(route, APIRoute)
        if access := declared_access(route.endpoint):
            route.openapi_extra = (route.openapi_extra or {}) | {"x-access": access}
        unchecked = not (route.dependant.query_params or NO_PARAMETERS in route.dependencies)
        if unchecked and route.path.startswith("/v1/"):
            route.dependencies.append(NO_PARAMETERS)
    return router
