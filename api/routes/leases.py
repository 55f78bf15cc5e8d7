"""Leases for users' own controllers, and the fence that keeps out a deposed leader's writes."""

import re
from collections.abc import AsyncIterator
from typing import Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from covey.api.auth.access import requires
from covey.api.auth.caller import caller
from covey.api.context import ApiContext
from covey.api.server.inputs import NO_PARAMETERS, Context, Name, read_model
from covey.api.server.openapi import request_body
from covey.api.server.responses import json_response
from covey.bus.errors import NotLeader
from covey.bus.store.lease import ON_BEHALF
from covey.schemas.api.leases import (
    HOLDER_PATTERN,
    LEASE_HEADER,
    LeaseAnswer,
    LeaseRequest,
    LeaseVerb,
)
from covey.schemas.objects.kind_info import Access
from covey.schemas.objects.metadata import object_key

router = APIRouter(prefix="/v1/namespaces/{namespace}/leases/{name}", dependencies=[NO_PARAMETERS])

_OPTIONS: dict[str, Any] = {
    "response_model": LeaseAnswer,
    "openapi_extra": request_body(LeaseRequest),
}
_CLAIM = re.compile(f"([a-z0-9-]{{1,63}}/[a-z0-9-]{{1,63}}) ({HOLDER_PATTERN})")


@router.post("/acquire", **_OPTIONS)
@requires(Access.DEPLOY)
async def acquire_lease(
    context: Context, namespace: Name, name: Name, request: Request
) -> Response:
    """Take the lease, unless another holds it."""
    return await _use("acquire", context, namespace, name, request)


@router.post("/renew", **_OPTIONS)
@requires(Access.DEPLOY)
async def renew_lease(context: Context, namespace: Name, name: Name, request: Request) -> Response:
    """A lease that has run out cannot be renewed, since another may have led in between."""
    return await _use("renew", context, namespace, name, request)


@router.post("/release", **_OPTIONS)
@requires(Access.DEPLOY)
async def release_lease(
    context: Context, namespace: Name, name: Name, request: Request
) -> Response:
    """Give the lease up. Another holder's is left alone."""
    return await _use("release", context, namespace, name, request)


async def _use(
    verb: LeaseVerb, context: ApiContext, namespace: str, name: str, request: Request
) -> Response:
    asked = await read_model(request, LeaseRequest)
    seconds = asked.duration.total_seconds()
    done = await context.bus.lease(verb, object_key(namespace, name), asked.holder, seconds, False)
    return json_response(LeaseAnswer(held=done and verb != "release"))


async def _fence(context: Context, request: Request) -> AsyncIterator[None]:
    claim = request.headers.get(LEASE_HEADER)
    if claim is None or request.method == "GET":
        yield
        return
    if not (found := _CLAIM.fullmatch(claim)):
        raise HTTPException(400, f'write the header as "{LEASE_HEADER}: NAMESPACE/NAME HOLDER"')
    name, holder = found.groups()
    caller().require(Access.DEPLOY, name.partition("/")[0])
    deposed = HTTPException(409, f"the sender no longer holds the lease {name}")
    # The commit checks too. This is for requests that act without one, such as an exec.
    if not await context.bus.lease("check", name, holder, 0, False):
        raise deposed
    ON_BEHALF.set(claim)
    try:
        yield
    except NotLeader:
        raise deposed from None
    finally:
        ON_BEHALF.set("")  # The connection's next request may inherit this context.


FENCE = Depends(_fence)
