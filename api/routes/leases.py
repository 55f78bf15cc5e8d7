"""Leases for users' own controllers, and the fence that keeps out a deposed leader's writes."""

import re
from collections.abc import AsyncIterator

from fastapi import APIRouter, Depends, HTTPException, Request

from covey.api.auth.access import requires
from covey.api.auth.caller import caller
from covey.api.server.inputs import Context, Name, read_model
from covey.api.server.openapi import request_body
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

router = APIRouter(prefix="/v1/namespaces/{namespace}/leases/{name}")

_CLAIM = re.compile(f"([a-z0-9-]{{1,63}}/[a-z0-9-]{{1,63}}) ({HOLDER_PATTERN})")


def _add_route(verb: LeaseVerb, description: str) -> None:
    body = request_body(LeaseRequest)

    @router.post(f"/{verb}", name=f"{verb}_lease", description=description, openapi_extra=body)
    @requires(Access.DEPLOY)
    async def _(context: Context, namespace: Name, name: Name, request: Request) -> LeaseAnswer:
        asked, key = await read_model(request, LeaseRequest), object_key(namespace, name)
        seconds = asked.duration.total_seconds()
        done = await context.bus.lease(verb, key, asked.holder, seconds, False)
        return LeaseAnswer(held=done and verb != "release")


_add_route("acquire", "Take the lease, unless another holds it.")
_add_route("renew", "A lease that has run out cannot be renewed, as another may have led since.")
_add_route("release", "Give the lease up. Another holder's is left alone.")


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
