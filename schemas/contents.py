"""Secrets and configs. The objects say what there is; the values are never in them."""

from collections.abc import Iterator, Mapping
from datetime import datetime

from .base import model
from .manifest import TaskTemplate
from .metadata import Metadata

Contents = Mapping[str, bytes]
"""The values that one version of a service uses, by `secret_key` and `config_key`."""


@model
class ContentSpec:
    revision: str
    """Names the current value, which never changes."""
    updated_at: datetime


@model
class Secret:
    metadata: Metadata
    spec: ContentSpec


@model
class Config:
    metadata: Metadata
    spec: ContentSpec


def secret_key(name: str) -> str:
    return f"secret/{name}"


def config_key(name: str) -> str:
    return f"config/{name}"


def keys_used(template: TaskTemplate) -> Iterator[str]:
    for program in template.programs.values():
        yield from (secret_key(use.name) for use in program.secrets)
        yield from (config_key(use.name) for use in program.configs)
        if program.pull_secret:
            yield secret_key(program.pull_secret)
