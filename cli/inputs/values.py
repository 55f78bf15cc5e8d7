"""Reading the values that secrets' and configs' manifests point to."""

import base64
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from covey.schemas import ConfigManifest, SecretManifest
from covey.schemas.errors import quoted
from covey.schemas.manifest.models.content import ContentSource
from covey.schemas.manifest.problems import Problem
from covey.schemas.objects.kind_info import AnyManifest
from covey.schemas.objects.secrets import MAX_VALUE_BYTES, check_value


def with_values(
    manifests: Sequence[AnyManifest],
    directory_of: Callable[[int], Path],
    variables: Mapping[str, str],
    allow_empty: str = "allowEmpty: true",
) -> tuple[list[AnyManifest], list[Problem]]:
    """The manifests as the API takes them. `allow_empty` is how to say that in these files."""
    filled, problems = list(manifests), list[Problem]()
    for index, manifest in enumerate(manifests):
        if not isinstance(manifest, SecretManifest | ConfigManifest):
            continue
        source = manifest.spec
        if field := next((f for f in ("file", "directory", "variable") if getattr(source, f)), ""):
            try:
                value = _read(source, directory_of(index), variables)
                check_value(value, allow_empty=source.allow_empty, flag=allow_empty)
            except ValueError as error:
                problems.append(Problem(path=f"spec.{field}", message=str(error), document=index))
                continue
            spec = ContentSource(base64=base64.b64encode(value).decode(), allow_empty=True)
            filled[index] = replace(manifest, spec=spec)
    return filled, problems


def _read(source: ContentSource, directory: Path, variables: Mapping[str, str]) -> bytes:
    if source.variable:
        if source.variable not in variables:
            # It is not named, since a value may have been written here by mistake.
            raise ValueError("that variable is not set; export it, or give it in --var-file")
        return os.fsencode(variables[source.variable])
    path = directory / os.path.expanduser(source.file or source.directory or "")
    try:
        if source.directory:
            from covey.cli.directories import pack_directory

            return pack_directory(path)
        with path.open("rb") as file:
            return file.read(MAX_VALUE_BYTES + 1)
    except OSError as error:
        raise ValueError(
            f"{quoted(os.path.relpath(path))} cannot be read: {error.strerror}"
        ) from None
