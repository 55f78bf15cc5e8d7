"""Issuing, recognising and revoking tokens. One reads `covey_NAME_SECRET`."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Iterator
from datetime import timedelta

from fastapi import APIRouter, Request, Response

from covey.api.auth.caller import Caller, caller, unauthorized
from covey.api.context import ApiContext
from covey.api.routes.objects import find
from covey.api.server.inputs import NO_PARAMETERS, Context, Name, read_model
from covey.api.server.openapi import shapes
from covey.api.server.responses import json_response, list_response
from covey.bus.cache.view import View
from covey.controllers.domain.errors import NotAllowed
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Metadata
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.names import check_name
from covey.schemas.objects.token import (
    EVERY_REGION,
    FIRST_ADMIN,
    Grant,
    Identity,
    IssuedToken,
    Role,
    Token,
    TokenRequest,
)

router = APIRouter(prefix="/v1", dependencies=[NO_PARAMETERS])

_FORM = re.compile(r"covey_([a-z0-9-]{1,63})_[0-9a-f]{64}")
_MOST_NAMES = 100
_LONGEST_LIFE = timedelta(days=3650)


async def identify(context: ApiContext, text: str, admin_token: str) -> Caller:
    """The store is asked each time, so a revocation holds at once on every copy of the API."""
    if hmac.compare_digest(text.encode(), admin_token.encode()):
        return Caller(FIRST_ADMIN, Grant(role=Role.ADMIN, regions=(EVERY_REGION,)))
    if (found := _FORM.fullmatch(text)) and (token := (await context.fresh()).get(Token, found[1])):
        known = await context.bus.private(token.hash_id)
        if known and hmac.compare_digest(known, _hashed(text)):
            sender = Caller(token.metadata.name, token.spec, token)
            sender.require_valid(context.cache.view, context.bus.now())
            return sender
    why = f" in region {context.region}; it may have been revoked, or disabled by a restore"
    raise unauthorized(f"the token is not valid{why if found else ''}")


def _hashed(text: str) -> bytes:
    # With 256 random bits there is nothing to guess, so a slow hash would add nothing.
    return hashlib.sha256(text.encode()).hexdigest().encode()


@router.get("/whoami", openapi_extra=shapes(Identity))
async def whoami(context: Context) -> Response:
    """The name of the request's token, and what it may do."""
    return json_response(Identity(name=caller().name, grant=caller().grant, region=context.region))


@router.get("/tokens", openapi_extra=shapes(items=Token))
async def list_tokens(context: Context) -> Response:
    """Expired ones too, until they are revoked."""
    tokens = sorted((await context.fresh()).all(Token).items())
    return list_response(context.cache.with_revision(token) for _, token in tokens)


@router.post("/tokens", openapi_extra=shapes(IssuedToken, body=TokenRequest))
async def create_token(context: Context, request: Request) -> Response:
    """Only this answer has the token's text."""
    asked = await read_model(request, TokenRequest)
    if problems := list(_problems(asked)):
        raise InvalidManifest(problems)
    caller().require_reaching(asked.regions, context.region, "make a token that reaches")
    text = f"covey_{asked.name}_{secrets.token_hex(32)}"

    def decide(view: View, decision: Decision, moment: Moment) -> Grant:
        if view.get(Token, asked.name):
            raise NotAllowed(
                f"there already is a token {asked.name}; revoke it, or choose another name"
            )
        grant = Grant(
            role=asked.role,
            namespaces=tuple(sorted(set(asked.namespaces))),
            regions=tuple(sorted(set(asked.regions))),
            expires_at=moment.now + asked.expires_in if asked.expires_in else None,
        )
        metadata = Metadata(name=asked.name, uid=moment.new_uid(), created_at=moment.now)
        token = decision.create(Token(metadata=metadata, spec=grant))
        decision.private[token.hash_id] = _hashed(text)
        return grant

    return json_response(
        IssuedToken(name=asked.name, grant=await context.write(decide), token=text)
    )


@router.delete("/tokens/{name}", openapi_extra=shapes(Token))
async def revoke_token(context: Context, name: Name) -> Response:
    """It is refused from now on, and its open event streams end."""
    if name == FIRST_ADMIN:
        raise NotAllowed(f"{name} is the API's COVEY_ADMIN_TOKEN; change that, and restart the API")

    def decide(view: View, decision: Decision, _: Moment) -> Token:
        token = find(view, Token, None, name)
        decision.delete(token)
        decision.private[token.hash_id] = None
        return context.cache.with_revision(token)

    return json_response(await context.write(decide))


def _problems(asked: TokenRequest) -> Iterator[Problem]:
    namespaces, regions = asked.namespaces, [r for r in asked.regions if r != EVERY_REGION]
    for path, names in {"name": [asked.name], "namespaces": namespaces, "regions": regions}.items():
        for name in names[:_MOST_NAMES]:
            try:
                check_name(name)
            except ValueError as error:
                yield Problem(path=path, message=str(error))
        if len(names) > _MOST_NAMES:
            yield Problem(path=path, message=f"there may be at most {_MOST_NAMES}")
    if asked.name == FIRST_ADMIN:
        yield Problem(path="name", message=f"{FIRST_ADMIN} is taken by COVEY_ADMIN_TOKEN")
    if asked.role is Role.DEPLOYER and not namespaces:
        yield Problem(path="namespaces", message="a deployer needs at least one")
    if asked.role is Role.ADMIN and namespaces:
        yield Problem(path="namespaces", message="an admin cannot be limited to some")
    if asked.expires_in is not None and not timedelta() < asked.expires_in <= _LONGEST_LIFE:
        yield Problem(path="expiresIn", message="must be more than 0s, and at most 3650d")
