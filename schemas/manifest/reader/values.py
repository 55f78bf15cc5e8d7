"""The rules for single values, by path. `*` stands for any key or index.

A rule gets a value of the field's type, and returns it in normal form or raises ValueError.
A field without a rule takes any value of its type.
"""

import re
from collections.abc import Callable
from datetime import timedelta
from signal import Signals
from typing import Any

from covey.schemas.manifest.constraints import check_attribute, check_constraint
from covey.schemas.manifest.limits import (
    MAX_CORES,
    MAX_COUNT,
    MAX_LABELS,
    MAX_REGIONS,
    MAX_REPLICAS,
    MAX_SIDECARS,
    MAX_SIZE,
    MIN_CPU_LIMIT,
    MIN_SIZE,
)
from covey.schemas.manifest.values import (
    check_address,
    check_capability,
    check_host_path,
    check_hostname,
    check_image,
    check_mount_path,
    check_path,
    check_target,
    check_user,
)
from covey.schemas.names import (
    check_label_key,
    check_label_value,
    check_name,
    check_printable,
    check_variable_name,
)
from covey.schemas.units import format_size, parse_size
from covey.schemas.wording import explained, one_of, quoted, suggest

Rule = Callable[[Any], Any]

_LEAST_LIKELY_MEBIBYTES = 32
"""A smaller bare number may as well have been meant as Gi."""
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


def read_size(text: str) -> int:
    """It takes the text, since the advice depends on whether that has a unit."""
    size = parse_size(text)
    if 0 < size < MIN_SIZE:
        if text == str(size) and size >= _LEAST_LIKELY_MEBIBYTES:
            advice = f"did you mean {quoted(f'{size}Mi')}?"
        else:
            advice = "write it as in 512Mi or 2Gi"
        raise ValueError(f"{size} bytes is below the minimum of {format_size(MIN_SIZE)}; {advice}")
    if size > MAX_SIZE:
        raise ValueError(f"must be at most {format_size(MAX_SIZE)}")
    return size


def _command(words: tuple[str, ...]) -> tuple[str, ...]:
    if not words or not words[0].strip():
        raise ValueError("must name a program to run")
    return words


def _command_if_any(words: tuple[str, ...]) -> tuple[str, ...]:
    """A container may leave it to its image."""
    return words and _command(words)


def _cpu_limit(cores: float) -> float:
    if cores and not MIN_CPU_LIMIT <= cores <= MAX_CORES:
        raise ValueError(f"must be from {MIN_CPU_LIMIT} to {MAX_CORES}; leave it out for no limit")
    return cores


def _few_sidecars(sidecars: dict[str, object]) -> dict[str, object]:
    if len(sidecars) > MAX_SIDECARS:
        raise ValueError(f"has more than the limit of {MAX_SIDECARS} sidecars")
    return sidecars


def _signal(text: str) -> str:
    name = _SIGNAL_NUMBERS.get(text) or text.upper().removeprefix("SIG")
    if name not in _SIGNALS:
        choices = [f"SIG{known}" for known in _SIGNALS]
        is_another = f"SIG{name}" in Signals.__members__
        advice = f"use {one_of(choices)}" if is_another else suggest(f"SIG{name}", choices)
        raise ValueError(f"{quoted(text)} is not a signal that can stop a task; {advice}")
    return f"SIG{name}"


def _http_path(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(f'{quoted(path)} is not a path; start it with "/", as in /healthz')
    if not re.fullmatch("[!-~]+", path):
        advice = explained(path, "percent-encode the rest, as in %20")
        raise ValueError(f"must be ASCII without spaces; {advice}")
    return path


def _few_labels(labels: dict[str, str]) -> dict[str, str]:
    if len(labels) > MAX_LABELS:
        raise ValueError(f"has more than the limit of {MAX_LABELS} labels")
    return labels


def _tag(tag: str) -> str:
    if not tag:
        raise ValueError("a tag must be printable text")
    return check_printable(tag, "a tag")


def _distinct(items: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(items)) < len(items):
        raise ValueError("lists the same entry twice")
    return items


def _some_regions(regions: tuple[object, ...]) -> tuple[object, ...]:
    if not 1 <= len(regions) <= MAX_REGIONS:
        raise ValueError(f"must list from 1 to {MAX_REGIONS} regions, as in [{{name: east}}]")
    return regions


def _for_each_program(rules: dict[str, Rule]) -> dict[str, Rule]:
    programs = ("spec.task", "spec.task.sidecars.*")
    return {f"{program}.{path}": rule for program in programs for path, rule in rules.items()}


_PROGRAM_RULES: dict[str, Rule] = {
    "image": check_image,
    "command": _command_if_any,
    "entrypoint": _command_if_any,
    "resources.cpu": _between(0, MAX_CORES),
    "limits.cpu": _cpu_limit,
    "check.http": _http_path,
    "check.command": _command,
    "check.interval": _not_zero,
    "check.timeout": _not_zero,
    "check.failures": _between(1, MAX_COUNT),
    "user": check_user,
    "workingDir": check_path,
    "secrets.*.name": check_name,
    "secrets.*.env": check_variable_name,
    "secrets.*.file": check_target,
    "configs.*.name": check_name,
    "configs.*.env": check_variable_name,
    "configs.*.file": check_target,
    "volumes.*.name": check_name,
    "volumes.*.host": check_host_path,
    "volumes.*.path": check_mount_path,
    "pullSecret": check_name,
    "capabilities.add.*": check_capability,
    "capabilities.drop.*": check_capability,
}

KEY_RULES: dict[str, Rule] = {
    "metadata.labels": check_label_key,
    **_for_each_program({"env": check_variable_name}),
    "spec.task.sidecars": check_name,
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
    **_for_each_program(_PROGRAM_RULES),
    "spec.task.sidecars": _few_sidecars,
    "spec.task.ports.*.container": _between(1, 65535),
    "spec.task.ports.*.address": check_address,
    "spec.task.hostname": check_hostname,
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
