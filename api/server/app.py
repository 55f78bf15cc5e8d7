"""The HTTP application: which routes there are, and which of them need a token."""

from importlib import import_module
from importlib.metadata import version
from pkgutil import iter_modules

from fastapi import APIRouter, FastAPI
from fastapi.routing import APIRoute

from covey.api import dashboard, routes
from covey.api.auth.access import access_check, declared_access
from covey.api.context import ApiContext
from covey.api.routes import leases, monitoring
from covey.api.routes.objects import object_routes
from covey.api.server.errors import handle_errors
from covey.api.server.inputs import NO_PARAMETERS
from covey.api.server.openapi import Application, reference
from covey.schemas.api.core import ErrorAnswer


def build_app(context: ApiContext, token: str) -> FastAPI:
    """The `router` of every module in `api/routes` is served, behind the check of the token."""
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
    modules = (import_module(f"{routes.__name__}.{m.name}") for m in iter_modules(routes.__path__))
    for router in (object_routes(), *(module.router for module in modules)):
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
