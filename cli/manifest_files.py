"""Reading the manifests that `-f` names."""

import sys
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path

from covey.client import Invalid
from covey.schemas import CoveyError, Manifest
from covey.schemas.errors import quoted, suggest
from covey.schemas.manifest.limits import MAX_FILE_BYTES
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.manifest.reader.documents import ReadManifests, read_manifests
from covey.schemas.objects.kind_info import AnyManifest

_SUFFIXES = (".yaml", ".yml", ".json")
_BYTES_TO_READ = MAX_FILE_BYTES + 1
"""Enough for the reader to refuse a file that is too large, without reading all of it."""


def load_manifests(sources: Sequence[str], namespace: str | None) -> ReadManifests:
    """From files, directories and `-`, or InvalidManifest with the problems of all of them."""
    files: dict[str, bytes] = {}
    problems: list[Problem] = []
    for source in dict.fromkeys(sources):
        if source == "-":
            files["stdin"] = sys.stdin.buffer.read(_BYTES_TO_READ)
            continue
        try:
            paths = _expand(Path(source))
            if not paths:
                problems.append(Problem(file=source, message="holds no .yaml, .yml or .json files"))
            for path in paths:
                with path.open("rb") as file:
                    files[str(path)] = file.read(_BYTES_TO_READ)
        except OSError as error:
            place = str(error.filename or source)
            problems.append(Problem(file=place, message=f"cannot be read: {error.strerror}"))
    try:
        manifests = read_manifests(list(files.items()), namespace) if files else ReadManifests()
    except InvalidManifest as error:
        raise InvalidManifest([*problems, *error.problems]) from None
    if problems:
        raise InvalidManifest(problems)
    return manifests


@contextmanager
def locating_problems(manifests: ReadManifests) -> Generator[None]:
    """Give the file and line to each problem that the API finds in the manifests."""
    try:
        yield
    except Invalid as error:
        if not error.problems:
            raise
        raise InvalidManifest(map(manifests.locate, error.problems)) from None


def _expand(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(
        entry
        for entry in path.iterdir()
        if entry.suffix.lower() in _SUFFIXES
        and not entry.name.startswith(".")
        and not entry.is_dir()
    )


def regions_to_skip(names: list[str] | None, manifests: Sequence[AnyManifest]) -> list[str]:
    """What `--skip-region` named. A misspelt one must not pass for skipped."""
    rules = filter(
        None, (each.spec.multiregion for each in manifests if isinstance(each, Manifest))
    )
    listed = list(dict.fromkeys(region.name for each in rules for region in each.regions))
    for name in names or ():
        if not listed:
            raise CoveyError("--skip-region is for manifests with spec.multiregion")
        if name not in listed:
            raise CoveyError(f"no manifest lists a region {quoted(name)}; {suggest(name, listed)}")
    return names or []
