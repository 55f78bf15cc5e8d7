"""What the loader gives the converter."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from covey.schemas.manifest.problems import Problem
from covey.schemas.manifest.rules import Path as KeyPath


class Origin(NamedTuple):
    file: str
    """As messages name it."""
    line: int | None


@dataclass(frozen=True)
class Project:
    """All of an application's files, interpolated, merged and in their long forms."""

    name: str | None
    """The caller's, COMPOSE_PROJECT_NAME or `name:`. A directory never names a project."""
    directory: Path
    """The first file's, as a full path."""
    data: dict[str, Any]
    """In the form of `docker compose config --format json`, with every `x-` key.

    A `$` is not doubled, and a network, volume, secret or config has a `name` only if a file
    gives one. Unused ones are kept. Variables, labels and extensions keep their scalars as written.
    A bind has its source as written in `x-written`. A value that has a problem is left out.
    """
    inactive: tuple[str, ...]
    """The services that no chosen profile includes. They are not in `data`."""
    variables: Mapping[str, str]
    """What was interpolated: the caller's environment, over that of the env files."""
    locate: Callable[[KeyPath], Origin]
    """Where the value at this path of `data` was written, or else the nearest one around it."""
    problems: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()
    renamed: Mapping[str, str] = field(default_factory=dict[str, str])
    """The names that `x-covey` gives to any of `inactive`."""
