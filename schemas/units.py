"""Durations, sizes, CPU amounts and file modes, as people write them and as Covey prints them."""

import re
from datetime import timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from covey.schemas.errors import explained, quoted

_NUMBER = r"(\d{1,18}(?:\.\d{1,20})?|\.\d{1,20})"
_MILLISECONDS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_DURATION_TERM = re.compile(_NUMBER + r" ?(ms|[dhms]) ?", re.ASCII)
MAX_DURATION = timedelta(days=3650)
_BINARY = {"Ti": 2**40, "Gi": 2**30, "Mi": 2**20, "Ki": 2**10}
_DECIMAL = {"T": 10**12, "G": 10**9, "M": 10**6, "K": 10**3}
_BYTES = {unit.lower(): size for unit, size in (_BINARY | _DECIMAL | {"": 1}).items()}


def parse_duration(value: object) -> timedelta:
    """Read `500ms`, `10s` or `1m30s`. Only zero may go without a unit."""
    if isinstance(value, timedelta):
        value = f"{value // timedelta(milliseconds=1)}ms"
    return _duration_in(str(value).strip())


@lru_cache(maxsize=256)  # A spec has a dozen, and nearly all specs have the same ones.
def _duration_in(text: str) -> timedelta:
    if text == "0":
        return timedelta()
    if not text or _DURATION_TERM.sub("", text):
        raise _not_a("a duration", text, "write it with a unit, as in 10s or 1m30s")
    total = sum(Decimal(n) * _MILLISECONDS[unit] for n, unit in _DURATION_TERM.findall(text))
    if total > MAX_DURATION // timedelta(milliseconds=1):
        raise ValueError(
            f"{quoted(text)} is longer than the limit of {format_duration(MAX_DURATION)}"
        )
    return timedelta(milliseconds=int(total))


@lru_cache(maxsize=256)
def format_duration(duration: timedelta) -> str:
    rest = duration // timedelta(milliseconds=1)
    terms: list[str] = []
    for unit, size in _MILLISECONDS.items():
        count, rest = divmod(rest, size)
        if count:
            terms.append(f"{count}{unit}")
    return "".join(terms) or "0s"


def parse_size(value: object) -> int:
    """Read bytes: `512Mi` and Docker's `512m` are powers of 1024, `512M` and `512MB` of 1000."""
    text = str(value).strip()
    found = re.fullmatch(_NUMBER + r" ?([kmgt]i?)?b?", text.lower(), re.ASCII)
    if not found:
        raise _not_a("a size", text, "write it as in 512Mi, 512MB or 2Gi")
    unit = found[2] or ""
    if re.search(r"[kmgt]b?$|[mgt]B$", text):  # But kB is the SI's.
        unit += "i"
    size = Decimal(found[1]) * _BYTES[unit]
    if 0 < size < 1:
        raise ValueError(f"{quoted(text)} is less than one byte; write it as in 512Mi or 0.5Gi")
    return int(size)


@lru_cache(maxsize=256)
def format_size(size: int) -> str:
    """The shortest text that reads back as exactly `size`."""
    units = (_BINARY | _DECIMAL).items()
    exact = [f"{size // factor}{unit}" for unit, factor in units if size % factor == 0]
    return min([str(size), *exact], key=len)


def describe_size(size: int) -> str:
    """A size for a sentence, such as `2.5Gi`. It rounds down, so as never to overstate."""
    for unit, factor in _BINARY.items():
        if size >= factor:
            return f"{size * 100 // factor / 100:g}{unit}"
    return f"{size} bytes"


def parse_cores(value: object) -> float:
    """Read `0.5` or `500m` as cores, to the nearest thousandth."""
    text = str(value).strip()
    found = re.fullmatch(_NUMBER + r"([eE][+-]?\d{1,2})?(m?)", text, re.ASCII)
    if not found:
        raise _not_a("an amount of CPU", text, "write cores, as in 0.5 or 500m")
    cores = float(found[1] + (found[2] or "")) / (1000 if found[3] else 1)
    if 0 < cores < 0.001:
        raise ValueError(f"{quoted(text)} is less than the smallest amount of CPU, which is 1m")
    return round(cores, 3)


def _not_a(what: str, text: str, advice: str) -> ValueError:
    return ValueError(f"{quoted(text)} is not {what}; {explained(text, advice)}")


Duration = Annotated[
    timedelta,
    PlainValidator(parse_duration),
    PlainSerializer(format_duration, return_type=str),
    WithJsonSchema({"type": "string", "examples": ["10s", "1m30s"]}),
]
Size = Annotated[
    int,
    PlainValidator(parse_size),
    PlainSerializer(format_size, return_type=str),
    WithJsonSchema({"type": ["string", "integer"], "examples": ["512Mi", "2GB"]}),
]
Cores = Annotated[
    float,
    PlainValidator(parse_cores),
    WithJsonSchema({"type": ["number", "string"], "examples": [0.5, "500m"]}),
]


_HIGHEST_MODE = 0o777
_READ, _WRITE = 4, 2


def parse_file_mode(value: object) -> int:
    """Read `0400` or `0o400`, and also chmod's `400` and JSON's `256` where only one fits."""
    text = f"0{value:o}" if isinstance(value, int) else str(value).strip()
    if found := re.fullmatch("(?:0[oO]|(?=0))([0-7]{1,6})", text):
        readings = [int(found[1], 8)]
    elif re.fullmatch("[1-9][0-9]{2}", text):
        readings = [int(text, 8), int(text)] if re.fullmatch("[0-7]+", text) else [int(text)]
    else:
        readings = []
    readings = [mode for mode in readings if mode <= _HIGHEST_MODE]
    if len(readings) == 2 and sum(map(_is_usual, readings)) != 1:
        octal, decimal = map(format_file_mode, readings)
        raise ValueError(
            f'{text} is ambiguous; write "{octal}" if it is octal, or "{decimal}" if it is decimal'
        )
    if re.search("[89]", text) or len(readings) == 2:
        readings = list(filter(_is_usual, readings))
    if not readings:
        raise ValueError(
            f'{quoted(text)} is not a file mode; write it in octal, from "0000" to "0777", '
            'as in "0400"'
        )
    return readings[0]


def _is_usual(mode: int) -> bool:
    """The owner reads, whoever writes reads, and nobody may do more than those before them."""
    owner, group, others = mode >> 6, mode >> 3 & 7, mode & 7
    writers_read = all(each & _READ for each in (group, others) if each & _WRITE)
    return bool(owner & _READ) and writers_read and not (group & ~owner or others & ~group)


def format_file_mode(mode: int) -> str:
    return f"{mode:04o}"


FileMode = Annotated[
    int,
    PlainValidator(parse_file_mode),
    PlainSerializer(format_file_mode, return_type=str),
    WithJsonSchema({"type": ["string", "integer"], "examples": ["0400", "0644"]}),
]
