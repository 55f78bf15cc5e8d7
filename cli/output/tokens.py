"""API tokens, as a table and in words."""

from collections.abc import Iterable
from datetime import UTC, datetime

from covey.cli.output.text import age, local_time, table
from covey.schemas.objects.token import Grant, Token


def permissions(grant: Grant) -> str:
    return grant.in_words + (f", until {local_time(grant.expires_at)}" if grant.expires_at else "")


def token_table(tokens: Iterable[Token]) -> str:
    headings = ("NAME", "ROLE", "NAMESPACES", "BY", "AGE", "EXPIRES", "REGIONS")
    return table(headings, map(_row, tokens))


def _row(stored: Token) -> tuple[object, ...]:
    metadata, grant = stored.metadata, stored.spec
    expires = local_time(grant.expires_at) if grant.expires_at else "never"
    return (
        metadata.name,
        grant.role,
        ",".join(grant.namespaces) or "*",
        metadata.changed_by,
        age(metadata.created_at),
        expires + (" (expired)" if grant.expired(datetime.now(UTC)) else ""),
        ",".join(grant.regions) or None,
    )
