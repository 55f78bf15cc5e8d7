"""Compose's booleans, numbers, sizes, durations and modes, which all arrive as text.

Each raises ValueError with the rest of a sentence that begins with the value as it was written.
"""

import posixpath
import re
from collections.abc import Callable
from decimal import Decimal
from ipaddress import ip_address

from covey.schemas.errors import closest, one_of
from covey.schemas.units import format_file_mode, parse_file_mode

_NUMBER = r"(\d{1,19}(?:\.\d{0,20})?|\.\d{1,20})"
_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "y", "on"), True),
    **dict.fromkeys(("false", "no", "n", "off"), False),
}
_SECOND = 10**9
_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "\u00b5s": 10**3,
    "\u03bcs": 10**3,
    "ms": 10**6,
    "s": _SECOND,
    "m": 60 * _SECOND,
    "h": 3600 * _SECOND,
    "d": 86_400 * _SECOND,
    "w": 604_800 * _SECOND,
}
_DURATION_TERM = re.compile(f"{_NUMBER}({'|'.join(_NANOSECONDS)})", re.ASCII)
_PULL_POLICY = re.compile(r"every_(\d+[wdhms])+")
_MAX_PORT = 65535


def boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError("is not true or false")
    return _BOOLEANS[text.lower()]


def integer(text: str) -> int:
    if re.fullmatch(r"[+-]?[0-9][0-9_]{0,24}", text):
        return int(text.replace("_", ""))
    if re.fullmatch("0x[0-9a-fA-F]{1,16}|0o[0-7]{1,21}", text):
        return int(text, 0)
    raise ValueError("is not a whole number")


def count(text: str) -> int:
    if (value := integer(text)) < 0:
        raise ValueError("is negative; write 0 or more")
    return value


def device_count(text: str) -> int:
    return -1 if text.lower() == "all" else integer(text)


def number(text: str) -> float:
    if not re.fullmatch(rf"[+-]?{_NUMBER}([eE][+-]?\d{{1,2}})?", text, re.ASCII):
        raise ValueError("is not a number; write it as in 2 or 0.5")
    return float(text)


def size(text: str) -> str:
    """Bytes, as text. For Docker every unit is a power of 1024, however it is spelt."""
    if text == "-1":
        return text
    if not (found := re.fullmatch(_NUMBER + " ?(?:([kmgtp])i?)?b?", text.lower(), re.ASCII)):
        raise ValueError("is not a size; write it as in 512m or 2g")
    return str(int(Decimal(found[1]) * 1024 ** " kmgtp".index(found[2] or " ")))


def duration(text: str) -> str:
    """As Go prints it, such as `1m30s`."""
    total = _nanoseconds(text)
    if 0 < total < _SECOND:
        unit = next(unit for unit in ("ms", "\u00b5s", "ns") if total >= _NANOSECONDS[unit])
        return f"{Decimal(total) / _NANOSECONDS[unit]:f}{unit}"
    minutes, rest = divmod(total, 60 * _SECOND)
    hours = f"{minutes // 60}h" if minutes >= 60 else ""
    return hours + (f"{minutes % 60}m" if minutes else "") + f"{Decimal(rest) / _SECOND:f}s"


def microseconds(text: str) -> int:
    return _nanoseconds(text) // 1000 if text.endswith("s") else integer(text)


def _nanoseconds(text: str) -> int:
    if text != "0" and (not text or _DURATION_TERM.sub("", text)):
        raise ValueError("is not a duration; write it with a unit, as in 10s or 1m30s")
    return int(sum(Decimal(n) * _NANOSECONDS[unit] for n, unit in _DURATION_TERM.findall(text)))


def mode(text: str) -> int:
    """Octal. Compose takes a bare `400` for decimal, which nobody who writes that means."""
    if text == "1023":  # How Compose prints 01777.
        return 0o1777
    if found := re.fullmatch("(?:0o?|(?=[0-7]{4}))([0-7]{1,4})", text):
        return int(found[1], 8)
    try:
        return parse_file_mode(text)
    except ValueError:
        raise ValueError("is not clearly a file mode; write it in octal, as in 0440") from None


def mode_text(text: str) -> str:
    return format_file_mode(mode(text))


def port(text: str) -> int:
    if not re.fullmatch("[0-9]{1,5}", text) or int(text) > _MAX_PORT:
        raise ValueError(f"has a port that is not a number from 0 to {_MAX_PORT}")
    return int(text)


def port_range(text: str) -> range:
    first, dash, last = text.partition("-")
    if not (ports := range(port(first), port(last if dash else first) + 1)):
        raise ValueError("has a range that ends before it starts")
    return ports


def published(text: str) -> str:
    if not text:
        return text
    ports = port_range(text)
    return f"{ports[0]}-{ports[-1]}" if len(ports) > 1 else str(ports[0])


def protocol(text: str) -> str:
    if text.lower() not in ("tcp", "udp", "sctp", ""):
        raise ValueError("has an unknown protocol; use tcp, udp or sctp")
    return text.lower() or "tcp"


def address(text: str) -> str:
    bare = unbracketed(text)
    try:
        ip_address(bare or "0.0.0.0")
    except ValueError:
        raise ValueError("has an address that is not IPv4 or IPv6, such as 127.0.0.1") from None
    return bare


def unbracketed(text: str) -> str:
    return text[1:-1] if text.startswith("[") and text.endswith("]") else text


def mount_target(text: str) -> str:
    if not text:
        raise ValueError("is empty; give a path in the container")
    return re.sub("^//", "/", posixpath.normpath(text))


def pull_policy(text: str) -> str:
    if text == "if_not_present":
        return "missing"
    known = choice("always", "never", "build", "missing", "refresh", "daily", "weekly")
    return text if _PULL_POLICY.fullmatch(text) else known(text)


def choice(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in choices:
            meant = closest(text, choices)
            advice = f'did you mean "{meant}"?' if meant else f"use {one_of(choices)}"
            raise ValueError(f"is not a known value; {advice}")
        return text

    return parse
