"""`covey convert`."""

import os
from dataclasses import replace
from typing import Any, cast

from covey.cli.inputs import compose
from covey.cli.inputs.files import read_files
from covey.cli.inputs.flags import NO_FLAGS, FileFlags
from covey.cli.inputs.variables import variables_of
from covey.cli.options import DataOutput, Files, ManifestNamespace
from covey.cli.output.formats import as_json, as_yaml
from covey.cli.output.stacks import warn_of_notices
from covey.compose.convert import converter
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.manifest.reader.variables import escaped

_NOT_COMPOSE = "is not a Compose file: it has no `services` or `include` at the top"


def convert(
    *,
    file: Files,
    namespace: ManifestNamespace = None,
    flags: FileFlags = NO_FLAGS,
    output: DataOutput = None,
) -> None:
    """Print the manifests that Compose files become. It needs no cluster.

    A secret's manifest names its file or variable, and never holds its value. Paths are relative to
    the current directory.
    """
    files = read_files(file, flags.var_file)
    others = (Problem(file=name, message=_NOT_COMPOSE) for name, _ in files.native)
    if problems := [*files.problems, *others]:
        raise InvalidManifest(problems)
    project = compose.load_project(files, flags, variables_of(flags))
    name, namespace = compose.place(project, flags, namespace)
    choices, conversion = compose.first_conversion(project, flags, name, namespace, {})
    if not conversion.problems and (built := compose.build(project, choices, flags, push=True)):
        conversion = converter.convert(project, replace(choices, built=built))
    if conversion.problems:
        raise InvalidManifest(conversion.problems)
    warn_of_notices(conversion.notices)
    documents = [_as_text(_with_relative_path(each)) for each in conversion.documents]
    print(
        as_json({"items": documents})
        if output == "json"
        else "\n---\n".join(map(as_yaml, documents))
    )


def _with_relative_path(document: dict[str, Any]) -> dict[str, Any]:
    if document["kind"] not in ("Secret", "Config"):
        return document
    spec: dict[str, Any] = document["spec"]
    paths = {key: os.path.relpath(str(spec[key])) for key in ("file", "directory") if key in spec}
    return document | {"spec": spec | paths}


def _as_text(value: object) -> object:
    """So that nothing in it is taken for a variable when it is applied."""
    if isinstance(value, dict):
        return {key: _as_text(each) for key, each in cast("dict[str, object]", value).items()}
    if isinstance(value, list | tuple):
        return [_as_text(each) for each in cast("list[object]", value)]
    return escaped(value) if isinstance(value, str) else value
