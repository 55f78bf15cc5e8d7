"""Who sent the request that is being served."""

from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from shlex import quote

from fastapi import HTTPException

from covey.bus.cache.view import View
from covey.schemas.errors import quoted
from covey.schemas.objects.kind_info import Access
from covey.schemas.objects.token import Grant, Token, reaches

_ATTEMPTS = {
    Access.READ_ALL: "read what covers every namespace",
    Access.DEPLOY: "change or run anything",
    Access.ADMIN: "do that without an admin's token",
}


def unauthorized(problem: str) -> HTTPException:
    return HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})


@dataclass(frozen=True)
class Caller:
    name: str
    grant: Grant
    stored: Token | None = None
    """None for the first admin."""

    def forbidden(self, attempt: str) -> HTTPException:
        grant = self.grant
        return HTTPException(
            403, f"cannot {attempt}: the {grant.role} token {self.name} may {grant.in_words}"
        )

    def require(self, access: Access, namespace: str | None) -> None:
        if not access.allows(self.grant):
            raise self.forbidden(_ATTEMPTS[access])
        if namespace and not self.grant.covers(namespace):
            verb = "act in" if access is Access.DEPLOY else "look into"
            raise self.forbidden(f"{verb} namespace {quoted(namespace)}")

    def require_reaching(self, regions: Iterable[str], here: str, attempt: str = "act in") -> None:
        others = sorted(set(regions) - {here})
        if beyond := [name for name in others if not reaches(self.grant.regions, name)]:
            raise HTTPException(
                403,
                f"cannot {attempt} {', '.join(beyond)}: the token {self.name} of {here} was not "
                f"made for that; it takes one made with `--regions {quote(','.join(others))}`",
            )

    def require_valid(self, view: View, now: datetime) -> None:
        if self.stored is None:
            return
        current = view.get(Token, self.name)
        if current is None or current.metadata.uid != self.stored.metadata.uid:
            raise unauthorized(f"the token {self.name} has been revoked")
        if self.grant.expired(now):
            at = f"{self.grant.expires_at:%Y-%m-%d %H:%M:%S} UTC"
            raise unauthorized(f"the token {self.name} expired at {at}")


CALLER: ContextVar[Caller | None] = ContextVar("caller", default=None)
"""None outside a request, and in one that needs no token."""


def caller() -> Caller:
    found = CALLER.get()
    assert found, "only a route that needs a token has a caller"
    return found
