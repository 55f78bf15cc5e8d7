"""API tokens. A stored one says what its bearer may do; only a hash of its text is kept."""

from collections.abc import Collection
from datetime import datetime
from enum import StrEnum

from covey.schemas.base import model
from covey.schemas.objects.metadata import Metadata
from covey.schemas.units import Duration

FIRST_ADMIN = "admin"
"""The name of COVEY_ADMIN_TOKEN, which is not stored."""
EVERY_REGION = "*"


def reaches(regions: Collection[str], region: str) -> bool:
    return region in regions or EVERY_REGION in regions


class Role(StrEnum):
    ADMIN = "admin"
    DEPLOYER = "deployer"
    VIEWER = "viewer"


@model
class Grant:
    role: Role
    namespaces: tuple[str, ...] = ()
    """The only namespaces that it sees. Empty means all, which a deployer never has."""
    regions: tuple[str, ...] = ()
    """The other regions that it may act in, through the region that issued it."""
    expires_at: datetime | None = None

    def covers(self, namespace: str | None) -> bool:
        """Nodes and regions are in no namespace, and every token sees them."""
        return not (self.namespaces and namespace) or namespace in self.namespaces

    def expired(self, now: datetime) -> bool:
        return self.expires_at is not None and self.expires_at <= now

    @property
    def in_words(self) -> str:
        """What it allows, as the end of the sentence "This token may ..."."""
        if not self.regions:
            return self._powers
        regions = "every region" if EVERY_REGION in self.regions else ", ".join(self.regions)
        return f"{self._powers}, and reach {regions}"

    @property
    def _powers(self) -> str:
        if self.role is Role.ADMIN:
            return "do everything"
        plural = "s" if len(self.namespaces) > 1 else ""
        where = f"namespace{plural} {', '.join(self.namespaces)}"
        if self.role is Role.DEPLOYER:
            return f"read and deploy only in {where}"
        return f"only read, and only in {where}" if self.namespaces else "only read"


@model
class Token:
    metadata: Metadata
    spec: Grant

    @property
    def hash_id(self) -> str:
        """In the store's side hash."""
        return f"token/{self.metadata.uid}"


@model
class TokenRequest:
    name: str
    role: Role
    namespaces: tuple[str, ...] = ()
    regions: tuple[str, ...] = ()
    expires_in: Duration | None = None


@model
class IssuedToken:
    name: str
    grant: Grant
    token: str
    """The token's text, which is never shown again."""


@model
class Identity:
    """Who the API has authenticated a request as."""

    name: str
    grant: Grant
    region: str
