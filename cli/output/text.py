"""Plain text for a terminal or a pipe. Nothing that a user wrote can act on the terminal."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

Row = dict[str, object]


def clean(text: str) -> str:
    """One line, with control characters spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def clean_lines(text: str) -> str:
    return "\n".join(clean(line.expandtabs()) for line in text.split("\n"))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns. An empty cell is a dash, so `awk` counts right; only the last has spaces."""
    lines = [list(headings), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def cell(value: object) -> str:
    return "-" if value is None or value == "" else clean(str(value))


def indented(text: str) -> str:
    return "\n".join(f"  {line}" for line in clean_lines(text.rstrip("\n")).split("\n"))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def age(since: datetime | None) -> str:
    return _roughly((datetime.now(UTC) - since).total_seconds()) if since else ""


def time_until(at: datetime | None) -> str:
    if at is None:
        return ""
    left = (at - datetime.now(UTC)).total_seconds()
    return _roughly(left) if left >= 0 else "due"


def _roughly(span: float) -> str:
    seconds = max(0, int(span))
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"


def last_contact(last_heard: datetime | None, problem: str | None = None) -> str:
    since = f"last heard {age(last_heard)} ago" if last_heard else "never heard from"
    return f"{since}: {problem.rstrip('.')}" if problem else since


def service_label(namespace: str | None, name: str) -> str:
    """Just the name, in the default namespace or in none."""
    return name if namespace in ("default", "", None) else f"{namespace}/{name}"


def left_the_files(stack: str, namespace: str, members: Sequence[str]) -> str:
    """`members` are such as `service web`."""
    label = stack if namespace == stack else service_label(namespace, stack)
    them = "it" if len(members) == 1 else "them"
    return (
        f"stack {label}: no longer in its files, but still deployed: {', '.join(members)}. "
        f"An apply with --prune removes {them}."
    )


def no_leader(controller: str) -> str:
    return f"The {clean(controller)} controller has no leader."


def say(text: str) -> None:
    """Print at once, since a pipe may be showing progress."""
    print(clean_lines(text), flush=True)


def warn(text: str) -> None:
    print(clean_lines(text), file=sys.stderr, flush=True)


def local_time(at: datetime) -> str:
    return f"{at.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def pairs(values: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in sorted(values.items()))


def cut(text: str, width: int = 60) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def with_reason(state: str, reason: str | None) -> str:
    return f"{state}: {reason}" if reason else state
