"""Turns a Compose service's `build` section into the arguments of `docker build`."""

import csv
import io
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from covey.compose.project import Project
from covey.schemas.errors import quoted
from covey.schemas.manifest.problems import InvalidManifest, Problem

_VALUES = {
    "target": "--target",
    "network": "--network",
    "shm_size": "--shm-size",
    "isolation": "--isolation",
    "provenance": "--provenance",
    "sbom": "--sbom",
}
_LISTS = {
    "cache_from": "--cache-from",
    "cache_to": "--cache-to",
    "no_cache_filter": "--no-cache-filter",
    "entitlements": "--allow",
}
_SWITCHES = {"no_cache": "--no-cache", "pull": "--pull", "privileged": "--allow=security.insecure"}
_OTHERS = """
    context dockerfile dockerfile_inline args labels extra_hosts platforms ulimits ssh secrets
    additional_contexts tags
""".split()  # noqa: SIM905
_REMOTE = r"[a-z][a-z0-9+-]*://|git@|github\.com/"
_SERVICE = "service:"


@dataclass(frozen=True)
class Build:
    """Services whose builds are equal share one."""

    context: str
    options: tuple[str, ...]
    dockerfile: str | None = None
    """The text of an inline one, for standard input."""
    bases: tuple[tuple[str, str], ...] = ()
    """Each additional context that is another service's image, and that service."""
    secrets: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """Variables for the command, since any user can read its arguments."""


def builds_for(project: Project, services: list[str]) -> dict[str, Build]:
    """The builds of these services, each after those that it starts from."""
    builds: dict[str, Build] = {}

    def visit(service: str, waiting: tuple[str, ...]) -> None:
        if service in waiting:
            circle = " -> ".join((*waiting, service))
            message = f"the builds need one another ({circle}); remove one of these contexts"
            raise refusal(project, waiting[-1], "additional_contexts", message)
        if service not in builds:
            build = _build_of(project, service)
            for _, base in build.bases:
                visit(base, (*waiting, service))
            builds[service] = build

    for service in services:
        visit(service, ())
    return builds


def refusal(project: Project, service: str, key: str | None, message: str) -> InvalidManifest:
    path = ("services", service, "build", *([key] if key else []))
    file, line = project.locate(path)
    return InvalidManifest([Problem(path=".".join(path), message=message, file=file, line=line)])


def _build_of(project: Project, service: str) -> Build:
    definition: dict[str, Any] = project.data["services"].get(service, {})
    if (section := definition.get("build")) is None:
        message = "is missing; add it, or choose the profile that has this service"
        raise refusal(project, service, None, message)
    for key in sorted(section.keys() - {*_VALUES, *_LISTS, *_SWITCHES, *_OTHERS}):
        if not key.startswith("x-"):
            message = "cannot be passed to docker build; remove it, or build the image yourself"
            raise refusal(project, service, key, f"{message} and give --image {service}=REF")
    context = _place(project, section.get("context") or ".")
    options, inline = list(_plain_options(project, section)), section.get("dockerfile_inline")
    if inline:
        options.append("--file=-")
    elif (name := section.get("dockerfile") or "Dockerfile") != "Dockerfile":
        options.append(f"--file={name if is_remote(context) else os.path.join(context, name)}")
    if platforms := ",".join(section.get("platforms") or ()) or definition.get("platform"):
        options.append(f"--platform={platforms}")
    bases: dict[str, str] = {}
    for name, source in sorted(section.get("additional_contexts", {}).items()):
        if source.startswith(_SERVICE):
            bases[name] = source.removeprefix(_SERVICE)
        else:
            options.append(f"--build-context={name}={_place(project, source)}")
    variables: dict[str, str] = {}
    options += (_secret(project, service, use, variables) for use in section.get("secrets", ()))
    return Build(context, tuple(options), inline, tuple(bases.items()), tuple(variables.items()))


def is_remote(context: str) -> bool:
    return bool(re.match(_REMOTE, context))


def _place(project: Project, source: str) -> str:
    return source if is_remote(source) else str(project.directory / source)


def _plain_options(project: Project, section: Mapping[str, Any]) -> Iterator[str]:
    """Each is one word, so that no value can pass for an option."""
    for key, flag in _VALUES.items():
        if (value := section.get(key)) and value != "false":
            yield f"{flag}={'true' if value is True else value}"
    for key, flag in _LISTS.items():
        yield from (f"{flag}={value}" for value in section.get(key, ()))
    yield from (flag for key, flag in _SWITCHES.items() if section.get(key))
    for name, value in sorted(section.get("args", {}).items()):
        if (value := project.variables.get(name) if value is None else value) is not None:
            yield f"--build-arg={name}={value}"
    yield from (f"--label={k}={v or ''}" for k, v in sorted(section.get("labels", {}).items()))
    # Every version of docker takes the colon.
    yield from (
        f"--add-host={each.replace('=', ':', 1)}" for each in section.get("extra_hosts", ())
    )
    for name, limit in sorted(section.get("ulimits", {}).items()):
        amount = "{soft}:{hard}".format_map(limit) if hasattr(limit, "keys") else limit
        yield f"--ulimit={name}={amount}"
    for entry in section.get("ssh", ()):
        name, *path = re.split("=|: ", entry, maxsplit=1)
        yield f"--ssh={name}={project.directory / path[0]}" if any(path) else f"--ssh={name}"


def _secret(
    project: Project, service: str, use: Mapping[str, Any], variables: dict[str, str]
) -> str:
    """Return its option. A value that is not in a file is added to `variables`."""

    def refused(message: str) -> InvalidManifest:
        return refusal(project, service, "secrets", f"{quoted(use['source'])} {message}")

    secret: Mapping[str, Any] = project.data.get("secrets", {}).get(use["source"]) or {}
    if use.keys() & {"uid", "gid", "mode"}:
        raise refused("cannot have uid, gid or mode here; set them in the Dockerfile's RUN --mount")
    if "file" in secret:
        source = f"src={project.directory / secret['file']}"
    elif name := secret.get("environment"):
        if name not in project.variables:
            raise refused(f"comes from the variable {quoted(name)}, which is not set; set it")
        variable = f"COVEY_BUILD_SECRET_{len(variables)}"
        variables[variable], source = project.variables[name], f"env={variable}"
    else:
        raise refused("is not on this machine; give that secret a file or an environment variable")
    fields = io.StringIO()
    csv.writer(fields, lineterminator="").writerow(
        (f"id={use.get('target') or use['source']}", source)
    )
    return f"--secret={fields.getvalue()}"
