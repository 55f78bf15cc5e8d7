"""Secrets and configs. No route gives a secret's value, and no error repeats a body."""

import base64
import json
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import Field

from covey.api.auth.access import requires
from covey.api.read.objects import find
from covey.api.secrets.users import users_of
from covey.api.secrets.values import read_value, rotate_key, set_value
from covey.api.server.inputs import Context, Name, Parameters, read_body
from covey.api.server.openapi import request_body
from covey.api.server.responses import json_response
from covey.schemas import Config, Secret
from covey.schemas.api.core import Outcome
from covey.schemas.api.secrets import ContentSet, ContentUsers, KeyRotation, Value
from covey.schemas.base import adapter
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.objects.kind_info import Access
from covey.schemas.objects.kinds import RESOURCES
from covey.schemas.objects.secrets import MAX_VALUE_BYTES, TOO_LARGE, check_value

router = APIRouter(prefix="/v1")

_ALLOW_EMPTY = "--allow-empty (allowEmpty in the API)"


class SetQuery(Parameters):
    allow_empty: bool = Field(
        default=False, alias="allowEmpty", description="Take a value that is empty or blank."
    )


@router.get("/namespaces/{namespace}/configs/{name}/value")
@requires(RESOURCES[Config].read)
async def get_config_value(context: Context, namespace: Name, name: Name) -> Value:
    value = await read_value(context, find(await context.fresh(), Config, namespace, name))
    text = None
    with suppress(UnicodeDecodeError):
        text = value.decode()
    return Value(text=text, base64=base64.b64encode(value).decode())


@router.post("/secrets/rotate-key")
@requires(Access.ADMIN)
async def rotate_secrets_key(context: Context) -> KeyRotation:
    """Encrypt every stored secret with the API's first key. No service rolls."""
    return await rotate_key(context)


def _add_routes(kind: type[Secret | Config]) -> None:
    resource = RESOURCES[kind]
    path = f"/namespaces/{{namespace}}/{resource.plural}/{{name}}"

    @router.get(f"{path}/users", name=f"list_{resource.singular}_users")
    @requires(resource.read)
    async def _(context: Context, namespace: Name, name: Name) -> ContentUsers:
        view = await context.fresh()
        return ContentUsers(items=users_of(view, find(view, kind, namespace, name)))

    @router.put(
        path,
        name=f"set_{resource.singular}",
        response_model=ContentSet,
        responses={201: {"model": ContentSet}},
        openapi_extra=request_body(Value),
    )
    @requires(resource.write)
    async def _(
        context: Context,
        namespace: Name,
        name: Name,
        request: Request,
        query: Annotated[SetQuery, Query()],
    ) -> Response:
        """Create or change it. A change makes a new version of each service that uses it."""
        value = _value_in(await read_body(request))
        if len(value) > MAX_VALUE_BYTES:
            raise HTTPException(413, TOO_LARGE)
        try:
            check_value(value, allow_empty=query.allow_empty, flag=_ALLOW_EMPTY)
        except ValueError as error:
            raise InvalidManifest([Problem(message=str(error))]) from None
        outcome, retried = await set_value(context, kind, namespace, name, value)
        view = await context.fresh()
        obj = find(view, kind, namespace, name)
        done = ContentSet(
            name=name,
            namespace=namespace,
            outcome=outcome,
            revision=obj.spec.revision,
            services=users_of(view, obj),
            retried=retried,
        )
        return json_response(done, 201 if outcome is Outcome.CREATED else 200)


_add_routes(Secret)
_add_routes(Config)


def _value_in(body: bytes) -> bytes:
    with suppress(ValueError, RecursionError):
        given: Value = adapter(Value).validate_python(json.loads(body))
        if given.text is not None and given.base64 is None:
            return given.text.encode()
        if given.base64 is not None and given.text is None:
            return base64.b64decode("".join(given.base64.split()), validate=True)
    message = 'the body must be {"text": "..."} or {"base64": "..."}'
    raise InvalidManifest([Problem(path="", message=message)])
