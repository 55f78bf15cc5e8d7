"""Reading files of manifests."""

import os
from collections.abc import Mapping
from pathlib import Path

from covey.cli.inputs.application import Application
from covey.cli.inputs.files import Files
from covey.cli.inputs.values import with_values
from covey.schemas.manifest.problems import InvalidManifest
from covey.schemas.manifest.reader.documents import ReadManifests, read_manifests


def read_native(files: Files, namespace: str | None, variables: Mapping[str, str]) -> ReadManifests:
    """It raises its own problems together with those in `files`."""
    try:
        found = read_manifests(files.native, namespace, variables) if files.native else None
    except InvalidManifest as error:
        raise InvalidManifest([*files.problems, *error.problems]) from None
    if files.problems:
        raise InvalidManifest(files.problems)
    return found or ReadManifests()


def from_native(files: Files, namespace: str | None, variables: Mapping[str, str]) -> Application:
    manifests = read_native(files, namespace, variables)

    def directory_of(index: int) -> Path:
        return Path(manifests.file_of(index)).parent

    filled, problems = with_values(manifests, directory_of, {**os.environ, **variables})
    if problems:
        raise InvalidManifest(map(manifests.locate, problems))
    return Application(filled, manifests.locate)
