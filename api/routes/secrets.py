"""Secrets and configs. No route gives a secret's value, and no error repeats a body."""

import base64
import json
from codecs import BOM_UTF8
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import Field

from covey.api.context import ApiContext
from covey.api.read.lists import ListQuery
from covey.api.routes.objects import Wait, find, get_object, list_objects
from covey.api.secrets.users import holders_of, users_of
from covey.api.secrets.values import read_value, rotate_key, set_value
from covey.api.server.inputs import NO_PARAMETERS, Context, Name, Parameters, read_body
from covey.api.server.openapi import shapes
from covey.api.server.responses import json_response
from covey.bus.cache.view import View
from covey.controllers.domain.errors import NotAllowed
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Config, Secret
from covey.schemas.api.core import Outcome
from covey.schemas.api.secrets import ContentSet, ContentUsers, KeyRotation, Value
from covey.schemas.base import adapter
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.objects.kinds import Stored
from covey.schemas.objects.secrets import MAX_VALUE_BYTES, TOO_LARGE

router = APIRouter(prefix="/v1")

_SECRET = "/namespaces/{namespace}/secrets/{name}"
_CONFIG = "/namespaces/{namespace}/configs/{name}"
_SETTING = shapes(ContentSet, body=Value, creates=True)
_MOST_NAMED = 10
_IF_MEANT = "nothing was changed. If that is meant, add --allow-empty (allowEmpty in the API)"


class ContentQuery(ListQuery):
    namespace: Name | None = Field(default=None, description="Without it, every namespace.")

    def admits(self, obj: Stored) -> bool:
        return self.namespace in (None, obj.metadata.namespace)


class SetQuery(Parameters):
    allow_empty: bool = Field(
        default=False, alias="allowEmpty", description="Take a value that is empty or blank."
    )


Setting = Annotated[SetQuery, Query()]


@router.get("/secrets", openapi_extra=shapes(items=Secret))
async def list_secrets(context: Context, query: Annotated[ContentQuery, Query()]) -> Response:
    return await list_objects(context, Secret, query)


@router.get("/configs", openapi_extra=shapes(items=Config))
async def list_configs(context: Context, query: Annotated[ContentQuery, Query()]) -> Response:
    return await list_objects(context, Config, query)


@router.get(_SECRET, openapi_extra=shapes(Secret))
async def get_secret(context: Context, namespace: Name, name: Name, query: Wait) -> Response:
    return await get_object(context, Secret, namespace, name, query)


@router.get(_CONFIG, openapi_extra=shapes(Config))
async def get_config(context: Context, namespace: Name, name: Name, query: Wait) -> Response:
    return await get_object(context, Config, namespace, name, query)


@router.get(f"{_CONFIG}/value", dependencies=[NO_PARAMETERS], openapi_extra=shapes(Value))
async def get_config_value(context: Context, namespace: Name, name: Name) -> Response:
    value = await read_value(context, find(await context.fresh(), Config, namespace, name))
    text = None
    with suppress(UnicodeDecodeError):
        text = value.decode()
    return json_response(Value(text=text, base64=base64.b64encode(value).decode()))


@router.get(f"{_SECRET}/users", dependencies=[NO_PARAMETERS], openapi_extra=shapes(ContentUsers))
async def list_secret_users(context: Context, namespace: Name, name: Name) -> Response:
    view = await context.fresh()
    return json_response(ContentUsers(items=users_of(view, find(view, Secret, namespace, name))))


@router.get(f"{_CONFIG}/users", dependencies=[NO_PARAMETERS], openapi_extra=shapes(ContentUsers))
async def list_config_users(context: Context, namespace: Name, name: Name) -> Response:
    view = await context.fresh()
    return json_response(ContentUsers(items=users_of(view, find(view, Config, namespace, name))))


@router.put(_SECRET, openapi_extra=_SETTING)
async def set_secret(
    context: Context, namespace: Name, name: Name, request: Request, query: Setting
) -> Response:
    """Create or change a secret. A change makes a new version of each service that uses it."""
    return await _set(context, Secret, namespace, name, request, query)


@router.put(_CONFIG, openapi_extra=_SETTING)
async def set_config(
    context: Context, namespace: Name, name: Name, request: Request, query: Setting
) -> Response:
    """Create or change a config. A change makes a new version of each service that uses it."""
    return await _set(context, Config, namespace, name, request, query)


@router.delete(_SECRET, dependencies=[NO_PARAMETERS], openapi_extra=shapes(Secret))
async def delete_secret(context: Context, namespace: Name, name: Name) -> Response:
    """Refused while it is in use."""
    return await _delete(context, Secret, namespace, name)


@router.delete(_CONFIG, dependencies=[NO_PARAMETERS], openapi_extra=shapes(Config))
async def delete_config(context: Context, namespace: Name, name: Name) -> Response:
    """Refused while it is in use."""
    return await _delete(context, Config, namespace, name)


@router.post("/secrets/rotate-key", dependencies=[NO_PARAMETERS], openapi_extra=shapes(KeyRotation))
async def rotate_secrets_key(context: Context) -> Response:
    """Encrypt every stored secret with the API's first key. No service rolls."""
    return json_response(await rotate_key(context))


async def _set(
    context: ApiContext,
    kind: type[Secret | Config],
    namespace: str,
    name: str,
    request: Request,
    query: SetQuery,
) -> Response:
    value = _value_in(await read_body(request))
    if len(value) > MAX_VALUE_BYTES:
        raise HTTPException(413, TOO_LARGE)
    if not (value.removeprefix(BOM_UTF8).strip() or query.allow_empty):
        what = "only white space, as from `echo` of an unset variable" if value else "empty"
        raise InvalidManifest([Problem(path="", message=f"the value is {what}; {_IF_MEANT}")])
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


def _value_in(body: bytes) -> bytes:
    with suppress(ValueError, RecursionError):
        given: Value = adapter(Value).validate_python(json.loads(body))
        if given.text is not None and given.base64 is None:
            return given.text.encode()
        if given.base64 is not None and given.text is None:
            return base64.b64decode("".join(given.base64.split()), validate=True)
    message = 'the body must be {"text": "..."} or {"base64": "..."}'
    raise InvalidManifest([Problem(path="", message=message)])


async def _delete(
    context: ApiContext, kind: type[Secret | Config], namespace: str, name: str
) -> Response:
    def decide(view: View, decision: Decision, _: Moment) -> Secret | Config:
        obj = find(view, kind, namespace, name)
        if holders := holders_of(view, obj, context.region):
            more = f" and {extra} more" if (extra := len(holders) - _MOST_NAMED) > 0 else ""
            raise NotAllowed(
                f"{kind.__name__.lower()} {name} is in use by {', '.join(holders[:_MOST_NAMED])}"
                f"{more}; first apply a manifest without it for each"
            )
        decision.delete(obj)
        return context.cache.with_revision(obj)

    return json_response(await context.write(decide))
