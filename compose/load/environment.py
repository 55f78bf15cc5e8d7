"""Variables: those that feed interpolation, and those that a service's containers get."""

import os
from collections.abc import Iterable, Mapping

from covey.compose.load.env_file import layered
from covey.compose.load.files import Files
from covey.compose.load.findings import Findings
from covey.compose.load.values import Value
from covey.schemas.manifest.rules import Path as KeyPath


def read_variables(
    env_files: Iterable[Value], at: KeyPath, given: Mapping[str, str], files: Files
) -> Mapping[str, str]:
    """Those that are given, over those of the env files. A later file wins."""
    found: dict[str, str] = {}
    for file in env_files:
        found |= _texts(files.variables(file, at, layered(given, found)))
    return layered(given, found) if found else given


def fill_bare_variables(
    project: Value, key: tuple[str, ...], variables: Mapping[str, str], findings: Findings
) -> None:
    """A variable without a value takes the caller's, and stays null if the caller has none."""
    for at, value in project.matches("services", "*", *key, "*"):
        if value.data is None:
            value.data = variables.get(str(at[-1]))
            findings.spend(value.origin, at, 0, len(value.data or ""))


def fill_build_arguments(project: Value, variables: Mapping[str, str], findings: Findings) -> None:
    """One that nobody sets is left out, so that the Dockerfile's default applies."""
    fill_bare_variables(project, ("build", "args"), variables, findings)
    for argument in project.find("services", "*", "build", "args", "*"):
        if argument.data is None:
            argument.drop()


def read_service_files(project: Value, variables: Mapping[str, str], files: Files) -> None:
    """Put each `env_file` under `environment`, and each `label_file` under `labels`."""
    for at, service in project.matches("services", "*"):
        own = _texts(service.get("environment") or {})
        found: dict[str, Value] = {}
        earlier: dict[str, str] = {}
        for where, entry in service.matches("env_file", "*"):
            for path in entry.find("path"):
                if entry.get("required") is not False or os.path.exists(path.data):
                    lookup, raw = layered(variables, own, earlier), entry.get("format") == "raw"
                    read = files.variables(path, (*at, *where), lookup, verbatim=raw)
                    found |= read
                    earlier |= _texts(read)
        _lay_under(service, "environment", found, service.fields.get("env_file"))
        # An entry without a path stays, to be reported with all else that is required.
        for listed in service.find("env_file"):
            listed.data = [entry for entry in listed.entries if not entry.get("path")]

        labels: dict[str, Value] = {}
        for where, path in service.matches("label_file", "*"):
            labels |= files.variables(path, (*at, *where), _texts(labels))
        _lay_under(service, "labels", labels, service.fields.get("label_file"))


def _lay_under(service: Value, key: str, values: dict[str, Value], source: Value | None) -> None:
    if values and source:
        own = service.fields.get(key, source.derive({}))
        service.fields[key] = own.holding(values | own.fields)


def _texts(values: Mapping[str, Value]) -> dict[str, str]:
    return {key: value.data for key, value in values.items() if isinstance(value.data, str)}
