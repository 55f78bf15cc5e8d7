"""The entry point: Compose files in, one project out."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from covey.compose.load.assembly import Assembly
from covey.compose.load.consistency import check
from covey.compose.load.defaults import add_implied, settle
from covey.compose.load.detection import is_compose
from covey.compose.load.env_file import layered, parse_env_file
from covey.compose.load.environment import fill_build_arguments, read_service_files, read_variables
from covey.compose.load.files import Files
from covey.compose.load.findings import Findings
from covey.compose.load.interpolation import interpolate
from covey.compose.load.schema import PROJECT
from covey.compose.load.values import Value
from covey.compose.project import Origin, Project
from covey.schemas.errors import quoted, suggest
from covey.schemas.manifest.problems import InvalidManifest

__all__ = ["is_compose", "load"]

_NAME_VARIABLE = "COMPOSE_PROJECT_NAME"


def load(
    files: Sequence[tuple[str, bytes]],
    *,
    environment: Mapping[str, str],
    env_files: Sequence[str] = (),
    profiles: Sequence[str] = (),
    name: str | None = None,
) -> Project:
    """The project in these files, each given as its path, or "stdin", and its bytes.

    Problems go in the result. Raises InvalidManifest if the first file cannot be parsed, if one of
    `env_files` cannot be read, or if the project is past a limit.
    """
    findings, first = Findings(), files[0][0]
    directory = Path(os.path.abspath(first)).parent
    reader = Files(findings, relative_names=not os.path.isabs(first))
    for file, raw in files:
        reader.count(Origin(file, None), (), raw)
        reader.parse(file, raw)
    if reader.parse(*files[0]) is None:
        raise InvalidManifest(findings.problems)

    variables = _variables(environment, env_files, directory, reader, findings)
    name = name or _name(files, variables, reader, findings)
    if name:
        variables[_NAME_VARIABLE] = name
    assembly = Assembly(reader, findings, directory, variables)
    project = assembly.project(files)
    project.fields.pop("version", None)
    project.fields["name"] = project.fields.get("name", project).derive(name or "")

    chosen = profiles or [each.strip() for each in variables.get("COMPOSE_PROFILES", "").split(",")]
    known = {profile.data for profile in project.find("services", "*", "profiles", "*")}
    for profile in sorted(set(profiles) - known - {"*"}):
        advice = f"; {suggest(profile, sorted(known))}" if known else ""
        findings.warn(
            Origin(first, None), (), f"no service has the profile {quoted(profile)}{advice}"
        )
    inactive = _remove_inactive(project, chosen)
    add_implied(project)
    read_service_files(project, variables, reader)
    fill_build_arguments(project, variables, findings)
    check(project, inactive, findings)
    settle(project, PROJECT, findings)
    project.fields.setdefault("services", project.derive({}))
    return Project(
        name=name,
        directory=directory,
        data=project.plain(),
        inactive=tuple(inactive),
        variables=assembly.sources | variables,
        locate=project.locate,
        problems=findings.problems,
        warnings=findings.warnings,
        renamed={
            key: str(chosen_name)
            for key, service in inactive.items()
            if (chosen_name := service.get("x-covey", "metadata", "name"))
        },
    )


def _variables(
    environment: Mapping[str, str],
    env_files: Sequence[str],
    directory: Path,
    reader: Files,
    findings: Findings,
) -> dict[str, str]:
    if not env_files:
        return dict(read_variables(reader.default_env_file(directory), (), environment, reader))
    found: dict[str, str] = {}
    for path in env_files:
        if (raw := reader.read(Value(path, Origin(path, None)), (), typed=True)) is None:
            raise InvalidManifest(findings.problems)  # Or each of its variables would be a problem.
        values = parse_env_file(path, raw, layered(environment, found), findings)
        found |= {key: value.data for key, value in values.items()}
    return {**found, **environment}


def _name(
    files: Sequence[tuple[str, bytes]],
    variables: Mapping[str, str],
    reader: Files,
    findings: Findings,
) -> str | None:
    """It is needed before the files are read, since their values may name it."""
    name, origin = variables.get(_NAME_VARIABLE, ""), Origin(_NAME_VARIABLE, None)
    written = [
        (file, node)
        for file, raw in files
        for root in reader.parse(file, raw) or ()
        if (node := root.child("name")) and not node.null
    ]
    if written and not name:
        file, node = written[-1]
        data = interpolate(node, file, variables, findings, ("name",)).data
        name, origin = data if isinstance(data, str) else "", Origin(file, node.line)
    kept = re.sub("[^a-z0-9_-]", "", name.lower()).lstrip("_-")
    if kept != name.lower():
        message = "only a-z, 0-9, - and _ count in a project's name, so the rest is left out"
        findings.warn(origin, ("name",), message)
    return kept or None


def _remove_inactive(project: Value, chosen: Collection[str]) -> dict[str, Value]:
    services: dict[str, Value] = project.get("services") or {}
    return {
        name: services.pop(name)
        for name, service in list(services.items())
        if (own := {profile.data for profile in service.find("profiles", "*")})
        and "*" not in chosen
        and own.isdisjoint(chosen)
    }
