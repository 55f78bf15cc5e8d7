"""The rules for single values, by path. `*` stands for any key or index.

A rule gets a value of the field's type, and returns it in normal form or raises ValueError.
A field without a rule takes any value of its type.
"""

import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from ..constraints import check_attribute, check_constraint
from ..names import check_label_key, check_label_value, check_name, check_variable_name
from ..units import format_size
from ..wording import quoted, suggest
from .limits import MAX_CORES, MAX_COUNT, MAX_LABELS, MAX_REGIONS, MAX_REPLICAS, MAX_SIZE, MIN_SIZE

Rule = Callable[[Any], Any]

_SIGNALS = ("TERM", "INT", "QUIT", "HUP", "KILL", "USR1", "USR2", "WINCH", "ABRT", "ALRM")
# Other numbers differ between systems.
_SIGNAL_NUMBERS = {
    "1": "HUP",
    "2": "INT",
    "3": "QUIT",
    "6": "ABRT",
    "9": "KILL",
    "14": "ALRM",
    "15": "TERM",
}


def _between(least: int, most: int, advice: str = "") -> Rule:
    def check(number: float) -> float:
        if not least <= number <= most:
            raise ValueError(f"must be from {least} to {most}, not {number}{advice}")
        return number

    return check


def _not_zero(duration: timedelta) -> timedelta:
    if not duration:
        raise ValueError("must be at least 1ms")
    return duration


def _plausible_size(size: int) -> int:
    if 0 < size < MIN_SIZE:
        raise ValueError(
            f"{size} bytes is below the minimum of {format_size(MIN_SIZE)}; "
            f"did you mean {quoted(f'{size}Mi')}?"
        )
    if size > MAX_SIZE:
        raise ValueError(f"must be at most {format_size(MAX_SIZE)}")
    return size


def _command(words: tuple[str, ...]) -> tuple[str, ...]:
    if not words or not words[0].strip():
        raise ValueError("must name a program to run")
    return words


def _signal(text: str) -> str:
    name = _SIGNAL_NUMBERS.get(text) or text.upper().removeprefix("SIG")
    if name not in _SIGNALS:
        advice = suggest(f"SIG{name}", (f"SIG{known}" for known in _SIGNALS))
        raise ValueError(f"{quoted(text)} is not a signal that can stop a task; {advice}")
    return f"SIG{name}"


def _http_path(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(f'{quoted(path)} is not a path; start it with "/", as in /healthz')
    if not re.fullmatch("[!-~]+", path):
        raise ValueError("must be ASCII without spaces; percent-encode the rest, as in %20")
    return path


def _few_labels(labels: dict[str, str]) -> dict[str, str]:
    if len(labels) > MAX_LABELS:
        raise ValueError(f"has more than the limit of {MAX_LABELS} labels")
    return labels


def _tag(tag: str) -> str:
    if not tag or not tag.isprintable():
        raise ValueError("a tag must be printable text")
    return tag


def _distinct(items: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(items)) < len(items):
        raise ValueError("lists the same entry twice")
    return items


def _some_regions(regions: tuple[object, ...]) -> tuple[object, ...]:
    if not 1 <= len(regions) <= MAX_REGIONS:
        raise ValueError(f"must list from 1 to {MAX_REGIONS} regions, as in [{{name: east}}]")
    return regions


KEY_RULES: dict[str, Rule] = {
    "metadata.labels": check_label_key,
    "spec.task.env": check_variable_name,
    "spec.task.ports": check_name,
    "spec.endpoints": check_name,
    "spec.multiregion.regions.*.env": check_variable_name,
}

VALUE_RULES: dict[str, Rule] = {
    "metadata.name": check_name,
    "metadata.namespace": check_name,
    "metadata.labels": _few_labels,
    "metadata.labels.*": check_label_value,
    "spec.replicas": _between(0, MAX_REPLICAS),
    "spec.task.command": _command,
    "spec.task.resources.cpu": _between(0, MAX_CORES),
    "spec.task.resources.memory": _plausible_size,
    "spec.task.disk": _plausible_size,
    "spec.task.check.http": _http_path,
    "spec.task.check.command": _command,
    "spec.task.check.interval": _not_zero,
    "spec.task.check.timeout": _not_zero,
    "spec.task.check.failures": _between(1, MAX_COUNT),
    "spec.task.stop.signal": _signal,
    "spec.task.ports.*.host": _between(1, 65535, "; leave it out to get a free port"),
    "spec.endpoints.*.tags.*": _tag,
    "spec.placement.constraints.*": check_constraint,
    "spec.placement.spread": _distinct,
    "spec.placement.spread.*": check_attribute,
    "spec.placement.maxPerNode": _between(1, MAX_REPLICAS, "; leave it out for no limit"),
    "spec.restart.attempts": _between(0, MAX_COUNT, "; leave it out for no limit"),
    "spec.update.parallelism": _between(1, MAX_REPLICAS),
    "spec.update.deadline": _not_zero,
    "spec.update.canaries": _between(0, MAX_REPLICAS),
    "spec.multiregion.maxParallel": _between(0, MAX_COUNT),
    "spec.multiregion.regions": _some_regions,
    "spec.multiregion.regions.*.name": check_name,
    "spec.multiregion.regions.*.replicas": _between(0, MAX_REPLICAS),
}
