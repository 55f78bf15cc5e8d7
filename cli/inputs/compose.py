"""From Compose files and their flags to manifests."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from covey.cli.config import connect
from covey.cli.exits import UsageError
from covey.cli.inputs.flags import FileFlags, NamingFlags, pairs
from covey.cli.inputs.staying import staying_members
from covey.cli.inputs.values import with_values
from covey.client import NotFound
from covey.compose.convert.converter import Choices, Conversion, bind_key, convert
from covey.compose.convert.names import normalised
from covey.compose.load.loader import load
from covey.compose.project import Project
from covey.schemas import Stack
from covey.schemas.errors import quoted, suggest
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.manifest.reader.documents import check_manifests
from covey.schemas.objects.kind_info import AnyManifest

_BIND_CHOICES = ("copy", "volume", "host")
_BIND = "bind:"
"""Starts the key of a `--bind` in a stack's `choices`."""
_ALLOW_EMPTY = "`external: true`, and set it with `covey secret set --allow-empty`"


class Converted(NamedTuple):
    project: Project
    choices: Choices
    conversion: Conversion

    @property
    def to_remember(self) -> dict[str, str]:
        return {_BIND + path: choice for path, choice in self.conversion.binds.items()}


def load_project(
    files: Sequence[tuple[str, bytes]], flags: NamingFlags, variables: Mapping[str, str]
) -> Project:
    return load(
        files,
        environment={**os.environ, **variables},
        env_files=flags.env_file or (),
        profiles=(flags.profile or ()) if isinstance(flags, FileFlags) else (),
        name=flags.stack,
    )


def stack_name(project: Project, flags: NamingFlags) -> str | None:
    name = flags.stack or project.name
    return name and normalised(name)


def name_problems(project: Project, flags: NamingFlags, file: str) -> list[Problem]:
    """With a variable missing, `name` may have become that of another stack."""
    if flags.stack:
        return []
    if unset := [each for each in project.warnings if each.path == "name"]:
        message = "has a variable that is not set; set it, or add --stack NAME"
        return [replace(unset[0], message=message)]
    message = "the stack has no name; add --stack NAME, or `name: NAME` at the top of the file"
    return [] if project.name else [Problem(file=file, message=message)]


def with_their_values(
    conversion: Conversion, project: Project
) -> tuple[list[AnyManifest], list[Problem]]:
    """The manifests, ready to send, and all problems. Values are read even if there are others."""
    manifests = conversion.manifests
    if conversion.problems:
        contents = takewhile(lambda d: d["kind"] in ("Secret", "Config"), conversion.documents)
        with suppress(InvalidManifest):
            manifests = check_manifests(list(contents))
    filled, unread = with_values(manifests, lambda _: Path(), project.variables, _ALLOW_EMPTY)
    return filled, [*conversion.problems, *map(conversion.locate, unread)]


def remembered_binds(
    project: Project, name: str, namespace: str, region: str | None
) -> dict[str, str]:
    """It asks the cluster only if a service binds something."""
    mounts = (m for each in _services(project).values() for m in each.get("volumes") or ())
    if not any(mount.get("type") == "bind" for mount in mounts):
        return {}

    async def ask() -> dict[str, str]:
        async with connect(region) as client:
            with suppress(NotFound):
                return (await client.get(Stack, name, namespace=namespace)).spec.choices
        return {}

    stored = asyncio.run(ask()).items()
    return {key.removeprefix(_BIND): choice for key, choice in stored if key.startswith(_BIND)}


def convert_project(
    project: Project, flags: FileFlags, stack: str, namespace: str, remembered: Mapping[str, str]
) -> Converted:
    """What `--build` will make is a placeholder until `with_builds`."""
    if flags.registry and not flags.build:
        raise UsageError("--registry says where --build pushes; add --build")
    binds, images = _binds(project, flags), _images(project, flags)
    building = [n for n, each in _services(project).items() if "build" in each and n not in images]
    built = dict.fromkeys(building if flags.build else (), "unbuilt")
    choices = Choices(stack, namespace, binds={**remembered, **binds}, images=images, built=built)
    conversion = convert(project, choices)
    if not conversion.problems and (unused := binds.keys() - conversion.binds.keys()):
        raise UsageError(f"--bind: no service binds the relative path {quoted(min(unused))}")
    return Converted(project, choices, conversion)


def with_staying(
    converted: Converted, beside: Sequence[AnyManifest], region: str | None, *, prune: bool
) -> Converted:
    """`beside` are the manifests that join the stack from other files."""
    project, choices, conversion = converted
    manifests = (*conversion.manifests, *beside)
    staying = staying_members(
        choices.stack,
        choices.namespace,
        region,
        applied={each.metadata.name for each in manifests if each.kind in ("Service", "Job")},
        only=conversion.inactive if prune else None,
    )
    if not staying:
        return converted
    choices = replace(choices, staying=staying)
    return Converted(project, choices, convert(project, choices))


def with_builds(converted: Converted, flags: FileFlags, *, push: bool) -> Converted:
    """Call it once all else is known to be right, since a build is slow."""
    project, choices, _ = converted
    if not choices.built:
        return converted
    from covey.cli.build import build_images

    built = build_images(
        project, list(choices.built), stack=choices.stack, registry=flags.registry, push=push
    )
    choices = replace(choices, built=built)
    return Converted(project, choices, convert(project, choices))


def _services(project: Project) -> dict[str, dict[str, Any]]:
    return project.data.get("services") or {}


def _binds(project: Project, flags: FileFlags) -> dict[str, str]:
    binds = pairs("--bind", "PATH=copy, PATH=volume or PATH=host", flags.bind, last=True)
    for choice in binds.values():
        if choice not in _BIND_CHOICES:
            raise UsageError(
                f"--bind: unknown choice {quoted(choice)}; {suggest(choice, _BIND_CHOICES)}"
            )
    return {bind_key(project, path): choice for path, choice in binds.items()}


def _images(project: Project, flags: FileFlags) -> dict[str, str]:
    images, known = (
        pairs("--image", "SERVICE=REF", flags.image),
        [*_services(project), *project.inactive],
    )
    for name in images:
        if name not in known and known and not project.problems:
            raise UsageError(f"--image: there is no service {quoted(name)}; {suggest(name, known)}")
    return images
