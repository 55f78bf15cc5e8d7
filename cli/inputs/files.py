"""Reading the files that `-f` names, and telling their formats apart."""

import os
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from covey.compose.load.detection import is_compose
from covey.schemas.errors import CoveyError, some_of
from covey.schemas.manifest.limits import MAX_FILE_BYTES
from covey.schemas.manifest.problems import Problem

DATA_SUFFIXES = (".yaml", ".yml", ".json")
_BYTES_TO_READ = MAX_FILE_BYTES + 1
"""Enough for the reader to refuse a file that is too large, without reading all of it."""


class Files(NamedTuple):
    """Each is the name that messages use, and the bytes. They are in the order given."""

    compose: list[tuple[str, bytes]]
    native: list[tuple[str, bytes]]
    problems: list[Problem]


def read_files(sources: Sequence[str], var_files: Collection[str] | None) -> Files:
    """From files, directories and `-`. A directory may hold the `var_files` too."""
    contents, listed, files = dict[str, bytes](), set[str](), Files([], [], [])
    for source in dict.fromkeys(sources):
        try:
            if source == "-":
                contents["stdin"] = sys.stdin.buffer.read(_BYTES_TO_READ)
            elif not (path := Path(source)).is_dir():
                contents[str(path)] = read_file(path)
            elif entries := _data_files(path, set(map(os.path.realpath, var_files or ()))):
                for entry in entries:
                    contents[str(entry)] = read_file(entry)
                    listed.add(str(entry))
            else:
                message = "holds no .yaml, .yml or .json files"
                files.problems.append(Problem(file=source, message=message))
        except OSError as error:
            files.problems.append(unreadable(error, source))
    for name, raw in contents.items():
        # In a directory, an empty composer.yaml is a manifest that has been commented out.
        composed = is_compose("" if name in listed else name, raw)
        (files.compose if composed else files.native).append((name, raw))
    if files.compose[1:] and (found := [name for name, _ in files.compose if name in listed]):
        raise CoveyError(
            f"Compose files are merged in order, so name each that you mean with its own -f, and "
            f"not their directory: {some_of(found)}"
        )
    return files


def read_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_BYTES_TO_READ)


def unreadable(error: OSError, source: str) -> Problem:
    return Problem(file=str(error.filename or source), message=f"cannot be read: {error.strerror}")


def _data_files(directory: Path, skipped: Collection[str]) -> list[Path]:
    return sorted(
        entry
        for entry in directory.iterdir()
        if entry.suffix.lower() in DATA_SUFFIXES
        and not entry.name.startswith(".")
        and not entry.is_dir()
        and os.path.realpath(entry) not in skipped
    )
