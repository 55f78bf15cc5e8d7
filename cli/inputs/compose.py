"""What the flags mean for Compose files. None of it needs a cluster."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from covey.cli.exits import UsageError, checking_flag
from covey.cli.inputs.files import Files
from covey.cli.inputs.flags import FileFlags, NamingFlags, pairs
from covey.cli.output.stacks import warn_of_notices
from covey.compose.convert.converter import Choices, Conversion, bind_key, convert
from covey.compose.convert.names import normalised
from covey.compose.load.loader import load
from covey.compose.project import Project
from covey.schemas.errors import quoted, suggest
from covey.schemas.manifest.problems import Problem
from covey.schemas.names import check_name
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE

_BIND_CHOICES = ("copy", "volume", "host")


def load_project(files: Files, flags: NamingFlags, variables: Mapping[str, str]) -> Project:
    return load(
        files.compose,
        environment={**os.environ, **variables},
        env_files=flags.env_file or (),
        profiles=(flags.profile or ()) if isinstance(flags, FileFlags) else (),
        name=flags.stack,
    )


def place(project: Project, flags: NamingFlags, namespace: str | None) -> tuple[str, str]:
    """The stack's name and namespace. If files give no name, the namespace's stands in."""
    if flags.stack is not None and not flags.stack.strip():
        # As from a shell variable that is not set. The file's own name may be another stack's.
        raise UsageError("--stack: the name is empty")
    name = project.name and normalised(project.name)
    if namespace is None:
        namespace = name or DEFAULT_NAMESPACE
    with checking_flag("-n"):
        return name or namespace, check_name(namespace)


def name_problems(project: Project, flags: NamingFlags, files: Files) -> list[Problem]:
    """With a variable missing, `name` may have become that of another stack."""
    if flags.stack:
        return []
    if unset := [each for each in project.warnings if each.path == "name"]:
        message = "has a variable that is not set; set it, or add --stack NAME"
        return [replace(unset[0], message=message)]
    message = "the stack has no name; add --stack NAME, or `name: NAME` at the top of the file"
    return [] if project.name else [Problem(file=files.compose[0][0], message=message)]


def has_binds(project: Project) -> bool:
    mounts = (m for each in _services(project).values() for m in each.get("volumes") or ())
    return any(mount.get("type") == "bind" for mount in mounts)


def first_conversion(
    project: Project, flags: FileFlags, stack: str, namespace: str, remembered: Mapping[str, str]
) -> tuple[Choices, Conversion]:
    """The images that `--build` will make are placeholders in it."""
    if flags.registry and not flags.build:
        raise UsageError("--registry says where --build pushes; add --build")
    binds, images = _binds(project, flags), _images(project, flags)
    building = [n for n, each in _services(project).items() if "build" in each and n not in images]
    built = dict.fromkeys(building if flags.build else (), "unbuilt")
    choices = Choices(stack, namespace, binds={**remembered, **binds}, images=images, built=built)
    conversion = convert(project, choices)
    if conversion.problems:
        # An unset variable may be their cause, though it was first used on another line or key.
        told = "\n".join(each.message for each in conversion.problems)
        warn_of_notices(each for each in project.warnings if each.message not in told)
    elif unused := binds.keys() - conversion.binds.keys():
        raise UsageError(f"--bind: no service binds the relative path {quoted(min(unused))}")
    return choices, conversion


def build(project: Project, choices: Choices, flags: FileFlags, *, push: bool) -> dict[str, str]:
    """The images for the placeholders. It is slow, so call it once all else is right."""
    if not choices.built:
        return {}
    from covey.cli.build import build_images

    services = list(choices.built)
    return build_images(project, services, stack=choices.stack, registry=flags.registry, push=push)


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
    images = pairs("--image", "SERVICE=REF", flags.image)
    known = [*_services(project), *project.inactive]
    for name, reference in images.items():
        if name not in known and known and not project.problems:
            raise UsageError(f"--image: there is no service {quoted(name)}; {suggest(name, known)}")
        if not reference:
            raise UsageError(f"--image: the image for {quoted(name)} is empty")
    return images
