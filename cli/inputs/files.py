"""Reading the files that `-f` names."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from covey.schemas.manifest.limits import MAX_FILE_BYTES
from covey.schemas.manifest.problems import Problem

DATA_SUFFIXES = (".yaml", ".yml", ".json")
_BYTES_TO_READ = MAX_FILE_BYTES + 1
"""Enough for the reader to refuse a file that is too large, without reading all of it."""


class Files(NamedTuple):
    contents: dict[str, bytes]
    """By the name that messages use, in order."""
    directories: dict[str, str]
    """For each file that was found in a directory, that directory."""
    problems: list[Problem]


def read_files(sources: Sequence[str]) -> Files:
    """From files, directories and `-`."""
    files = Files({}, {}, [])
    for source in dict.fromkeys(sources):
        if source == "-":
            files.contents["stdin"] = sys.stdin.buffer.read(_BYTES_TO_READ)
            continue
        try:
            if not (path := Path(source)).is_dir():
                files.contents[str(path)] = read_file(path)
                continue
            if not (entries := _data_files(path)):
                message = "holds no .yaml, .yml or .json files"
                files.problems.append(Problem(file=source, message=message))
            for entry in entries:
                files.contents[str(entry)] = read_file(entry)
                files.directories[str(entry)] = source
        except OSError as error:
            files.problems.append(unreadable(error, source))
    return files


def read_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_BYTES_TO_READ)


def unreadable(error: OSError, source: str) -> Problem:
    return Problem(file=str(error.filename or source), message=f"cannot be read: {error.strerror}")


def _data_files(directory: Path) -> list[Path]:
    return sorted(
        entry
        for entry in directory.iterdir()
        if entry.suffix.lower() in DATA_SUFFIXES
        and not entry.name.startswith(".")
        and not entry.is_dir()
    )
