"""The short forms of Compose's keys. Each function gives the long form, with scalars as text.

They raise ValueError with the rest of a sentence that begins with the value as it was written.
"""

import re
from collections.abc import Callable
from typing import Any

from covey.compose.load.scalars import address, port_range, protocol, published, unbracketed

Warn = Callable[[str], None]

_WORD_PART = re.compile(
    r"""(?P<space>[ \t\r\n]+) | (?P<operator>[;&|<>]) | '(?P<single>[^']*)'
    | "(?P<double>(?:[^"\\]++|\\.)*+)"
    | (?P<plain>\\. | `[^`]*` | \$\([^()]*\) | \$ | [^ \t\r\n;&|<>'"\\`$]+) | .""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t"}
_WINDOWS_PATH = re.compile(r"[A-Za-z]:(\\|/[^:]*:/)|\\\\")
_PROPAGATIONS = ("private", "rprivate", "shared", "rshared", "slave", "rslave")
_MOUNT_OPTIONS: dict[str, dict[str, Any]] = {
    "ro": {"read_only": "true"},
    "rw": {"read_only": "false"},
    "nocopy": {"volume": {"nocopy": "true"}},
    **{option: {"bind": {"selinux": option}} for option in "zZ"},
    **{option: {"bind": {"propagation": option}} for option in _PROPAGATIONS},
    **{option: {} for option in ("cached", "delegated", "consistent", "")},
}


def command(text: str, warn: Warn) -> list[str]:
    """Words as Compose splits them, which is not quite as `shlex` or a shell does."""
    words: list[list[str]] = [[]]
    for part in _WORD_PART.finditer(text):
        match part.lastgroup:
            case "space":
                words.append([])
            case "single":
                words[-1].append(part["single"])
            case "double" | "plain" as kind:
                words[-1].append(_ESCAPE.sub(lambda e: _ESCAPES.get(e[1], e[1]), part[kind]))
            case "operator":
                warn(
                    "runs without a shell, so it ends at its first ; & | < or >, as in Compose; "
                    'for a shell, write sh -c "..."'
                )
                if part[0] == ">" and "".join(words[-1]).isdigit():
                    words.pop()
                break
            case _:
                raise ValueError("has a quote that is not closed, or ends with a backslash")
    return ["".join(word) for word in words if word]


def ports(text: str, _: Warn) -> list[dict[str, str]]:
    """`[[ADDRESS:]PUBLISHED:]TARGET[/PROTOCOL]`, where the ports may be ranges."""
    rest, _slash, transport = text.partition("/")
    host_ip, outer, inner = ["", "", *rest.rsplit(":", 2)][-3:]
    if not inner:
        raise ValueError('has no port of the container; write it as in "8080:80"')
    common = {"host_ip": address(host_ip), "protocol": protocol(transport)}
    targets = port_range(inner)
    if outer and len(targets) > 1:
        sources = list(map(str, port_range(outer)))
        if len(sources) != len(targets):
            raise ValueError("has ranges of different lengths")
    else:
        sources = [published(outer)] * len(targets)
    return [
        common | {"target": str(target), "published": source}
        for source, target in zip(sources, targets, strict=True)
    ]


def mount(text: str, warn: Warn) -> dict[str, Any]:
    """`[SOURCE:]TARGET[:OPTIONS]`."""
    if _WINDOWS_PATH.match(text):
        raise ValueError("names a Windows path; write a relative path, such as ./data")
    parts = text.split(":")
    if len(parts) > 3 or not all(parts):
        fault = "too many colons" if all(parts) else "an empty part"
        raise ValueError(f"has {fault}; write SOURCE:TARGET or SOURCE:TARGET:ro")
    if len(parts) == 1:
        return {"type": "volume", "target": text, "volume": {}}
    source, target, *options = parts
    if not options and target in _MOUNT_OPTIONS:
        raise ValueError(f"has no target; write SOURCE:TARGET:{target}")
    kind = "bind" if source.startswith((".", "/", "~")) else "volume"
    long: dict[str, Any] = {"type": kind, "source": source, "target": target, kind: {}}
    for option in "".join(options).split(","):
        if option not in _MOUNT_OPTIONS:
            warn("has an unknown option, which is ignored; the usual ones are ro and rw")
        for key, value in _MOUNT_OPTIONS.get(option, {}).items():
            long[key] = value if isinstance(value, str) else long.get(key, {}) | value
    return long


def device(text: str, _: Warn) -> dict[str, str]:
    """`SOURCE[:TARGET[:PERMISSIONS]]`."""
    source, *rest = text.split(":")
    if len(rest) > 2 or not source:
        raise ValueError("is not a device; write it as in /dev/sda:/dev/xvda:rwm")
    target, permissions = [*rest, "", ""][:2]
    return {"source": source, "target": target or source, "permissions": permissions or "rwm"}


def extra_host(text: str) -> str:
    """`NAME=ADDRESS`, from that or from `NAME:ADDRESS`."""
    name, separator, target = text.partition("=" if "=" in text else ":")
    if not name or not separator:
        raise ValueError("is not a host; write it as in db=10.0.0.5")
    return f"{name}={unbracketed(target)}"


def assignment(text: str) -> tuple[str, str | None]:
    """`KEY=VALUE`, or a bare `KEY`."""
    key, equals, value = text.partition("=")
    return key, value if equals else None


def variable(text: str) -> tuple[str, str | None]:
    key, value = assignment(text)
    if key != key.rstrip():
        raise ValueError("has a space after its name; write NAME=value")
    return key, value


def gpus(text: str, _: Warn) -> list[dict[str, str]]:
    if text != "all":
        raise ValueError('is not "all" or a list of devices')
    return [{"count": "all"}]
