"""The values of Traefik's options. Each reader accepts only what Traefik is sure to decode."""

import re

from covey.schemas.errors import quoted

_DURATION = re.compile(r"[0-9]{1,9}|([0-9]{1,5}(\.[0-9]{1,9})?(ns|us|µs|ms|s|m|h)){1,6}")
"""Seconds, or Go's notation, with too few digits to overflow."""
_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


class Reference(str):
    """The name of a middleware or a Traefik service, as a tag gives it."""


def text(value: str) -> str:
    return value


def texts(value: str) -> list[str]:
    items = [item.strip() for item in value.split(",")]
    if not all(items):
        raise ValueError("must be one or more values, with commas between them")
    return items


def reference(value: str) -> Reference:
    if not value:
        raise ValueError("must be a name")
    return Reference(value)


def references(value: str) -> list[Reference]:
    return [Reference(item) for item in texts(value)]


def boolean(value: str) -> bool:
    if value.lower() not in _BOOLEANS:
        raise ValueError(f"{quoted(value)} is neither true nor false")
    return _BOOLEANS[value.lower()]


def integer(value: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,18}", value):
        raise ValueError(f"{quoted(value)} is not a whole number of up to 18 digits")
    return int(value)


def duration(value: str) -> str:
    if not _DURATION.fullmatch(value):
        raise ValueError(f"{quoted(value)} is not a duration such as 500ms, 10s or 1h30m")
    return value


def scheme(value: str) -> str:
    if value not in ("http", "https", "h2c"):
        raise ValueError(f"{quoted(value)} is not http, https or h2c")
    return value
