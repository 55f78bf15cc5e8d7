"""Issuing, listing and revoking tokens."""

import secrets
from collections.abc import Iterator
from datetime import timedelta

from fastapi import APIRouter, Request, Response

from covey.api.auth.access import hash_token, requires
from covey.api.auth.caller import caller
from covey.api.read.objects import find
from covey.api.server.inputs import Context, Name, read_model
from covey.api.server.openapi import request_body
from covey.api.server.responses import encode, json_response, list_response
from covey.bus.cache.view import View
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas.api.core import ObjectList
from covey.schemas.errors import NotAllowed
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.names import check_name
from covey.schemas.objects.kind_info import Access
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

router = APIRouter(prefix="/v1")

_MOST_NAMES = 100
_LONGEST_LIFE = timedelta(days=3650)


@router.get("/whoami")
@requires(Access.READ)
async def whoami(context: Context) -> Identity:
    """The name of the request's token, and what it may do."""
    return Identity(name=caller().name, grant=caller().grant, region=context.region)


@router.get("/tokens", response_model=ObjectList[Token])
@requires(Access.ADMIN)
async def list_tokens(context: Context) -> Response:
    """Expired ones too, until they are revoked."""
    tokens = sorted((await context.fresh()).all(Token).items())
    return list_response(encode(context.cache.with_revision(token)) for _, token in tokens)


@router.post("/tokens", openapi_extra=request_body(TokenRequest))
@requires(Access.ADMIN)
async def create_token(context: Context, request: Request) -> IssuedToken:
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
        metadata = moment.new_metadata(asked.name)
        token = decision.create(Token(metadata=metadata, spec=grant))
        decision.private[token.hash_id] = hash_token(text)
        return grant

    return IssuedToken(name=asked.name, grant=await context.write(decide), token=text)


@router.delete("/tokens/{name}", response_model=Token)
@requires(Access.ADMIN)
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
