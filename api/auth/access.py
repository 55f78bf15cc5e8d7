"""The check of each request's token. A route declares who may use it, or is for admins only."""

import hashlib
import hmac
import re
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from covey.api.auth.caller import CALLER, Caller, unauthorized
from covey.api.context import ApiContext
from covey.api.server.inputs import Context
from covey.schemas.objects.kind_info import Access
from covey.schemas.objects.token import EVERY_REGION, FIRST_ADMIN, Grant, Role, Token

Endpoint = TypeVar("Endpoint", bound=Callable[..., object])

_BEARER = HTTPBearer(auto_error=False)
_FORM = re.compile(r"covey_([a-z0-9-]{1,63})_[0-9a-f]{64}")


def requires(access: Access | None) -> Callable[[Endpoint], Endpoint]:
    """Declare who may use a route.

    The token must also cover the namespace that the URL names. Where the URL names none, the
    route itself must filter or check by namespace.
    """

    def declare(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["access"] = access
        return endpoint

    return declare


def declared_access(endpoint: Callable[..., object]) -> Access | None:
    return vars(endpoint).get("access")


def access_check(admin_token: str) -> Any:
    """A dependency that refuses the request, or else makes its sender the `caller()`."""

    async def check(
        context: Context,
        request: Request,
        response: Response,
        given: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)],
    ) -> AsyncIterator[None]:
        CALLER.set(None)
        if given is None:
            raise unauthorized('send "Authorization: Bearer TOKEN"')
        sender = await _identify(context, given.credentials, admin_token)
        namespace = request.path_params.get("namespace") or request.query_params.get("namespace")
        sender.require(declared_access(request.scope["route"].endpoint) or Access.ADMIN, namespace)
        CALLER.set(sender)
        response.headers["Cache-Control"] = "no-store"
        try:
            yield
        finally:
            CALLER.set(None)  # The connection's next request may inherit this context.

    return Depends(check)


async def _identify(context: ApiContext, text: str, admin_token: str) -> Caller:
    """The store is asked each time, so a revocation holds at once on every copy of the API."""
    if hmac.compare_digest(text.encode(), admin_token.encode()):
        return Caller(FIRST_ADMIN, Grant(role=Role.ADMIN, regions=(EVERY_REGION,)))
    if (found := _FORM.fullmatch(text)) and (token := (await context.fresh()).get(Token, found[1])):
        known = await context.bus.private(token.hash_id)
        if known and hmac.compare_digest(known, hash_token(text)):
            sender = Caller(token.metadata.name, token.spec, token)
            sender.require_valid(context.cache.view, context.bus.now())
            return sender
    why = f" in region {context.region}; it may have been revoked, or disabled by a restore"
    raise unauthorized(f"the token is not valid{why if found else ''}")


def hash_token(text: str) -> bytes:
    # With 256 random bits there is nothing to guess, so a slow hash would add nothing.
    return hashlib.sha256(text.encode()).hexdigest().encode()
