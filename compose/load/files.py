"""Reads and parses a project's files, each once, within limits that hold for all together."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path

from covey.compose.load.env_file import parse_env_file
from covey.compose.load.findings import Findings
from covey.compose.load.values import OVERRIDE, RESET, Value
from covey.compose.project import Origin
from covey.schemas.manifest.limits import MAX_DOCUMENTS, MAX_FILE_BYTES
from covey.schemas.manifest.reader.decoding import decode
from covey.schemas.manifest.reader.tree import Node, ParseError, Usage
from covey.schemas.manifest.rules import Path as KeyPath
from covey.schemas.units import describe_size

_OPEN_STREAMS = ("/dev/fd/", "/proc/self/fd/", "/dev/stdin")


class Files:
    def __init__(self, findings: Findings, *, relative_names: bool) -> None:
        self._findings = findings
        self._relative_names = relative_names
        self._bytes: dict[str, bytes] = {}
        self._parsed: dict[tuple[str, bytes], tuple[list[Node] | None, Usage]] = {}
        self._size = 0
        self._documents = 0

    def name(self, path: str) -> str:
        """What messages call a file: a path in the style of the first one that was typed."""
        return os.path.relpath(path) if self._relative_names else path

    def read(self, reference: Value, at: KeyPath, *, typed: bool = False) -> bytes | None:
        """The file whose path this is, or None after a problem.

        One that was `typed` on the command line may be a pipe that the shell has opened.
        """
        path: str = reference.data
        if path not in self._bytes:
            try:
                self._bytes[path] = _read(path, stream=typed and path.startswith(_OPEN_STREAMS))
            except (OSError, ValueError) as error:
                reason = error.strerror if isinstance(error, OSError) else "it is not a valid path"
                subject = "cannot be read" if typed else f"cannot read {reference.shown}"
                self._findings.problem(reference.origin, at, f"{subject}: {reason}")
                return None
            self.count(reference.origin, at, self._bytes[path])
        return self._bytes[path]

    def count(self, origin: Origin, at: KeyPath, raw: bytes) -> None:
        self._size += len(raw)
        if self._size > MAX_FILE_BYTES:
            limit = describe_size(MAX_FILE_BYTES)
            self._findings.stop(origin, at, f"the project is larger than the limit of {limit}")

    def variables(
        self, reference: Value, at: KeyPath, lookup: Mapping[str, str], *, verbatim: bool = False
    ) -> dict[str, Value]:
        """Those of the env file whose path this is."""
        if (raw := self.read(reference, at)) is None:
            return {}
        name = self.name(reference.data)
        return parse_env_file(name, raw, lookup, self._findings, verbatim=verbatim)

    def default_env_file(self, directory: Path) -> list[Value]:
        """`.env`, if it is there. A directory of that name is a Python environment."""
        path = str(directory / ".env")
        if not os.path.exists(path) or os.path.isdir(path):
            return []
        return [Value(path, Origin(self.name(path), None), ".env")]

    def parse(self, name: str, raw: bytes) -> list[Node] | None:
        """A file's documents, or None if one is not valid YAML."""
        if (name, raw) not in self._parsed:
            before = self._findings.budget.used
            documents = self._parse(name, raw)
            self._parsed[name, raw] = documents, self._findings.budget.used.since(before)
        return self._parsed[name, raw][0]

    def use(self, name: str, raw: bytes, *, again: bool) -> list[Node]:
        """As `parse`, and counts each use against the limits."""
        known = (name, raw) in self._parsed
        documents = self.parse(name, raw) or []
        if known and again:
            self._findings.spend(Origin(name, None), (), *self._parsed[name, raw][1])
        self._documents += len(documents) or 1
        if self._documents > MAX_DOCUMENTS:
            message = f"the project reads more than the limit of {MAX_DOCUMENTS:,} files"
            self._findings.stop(Origin(name, None), (), message)
        return documents

    def _parse(self, name: str, raw: bytes) -> list[Node] | None:
        # Most commands read no YAML, and ruamel is slow to load.
        from covey.schemas.manifest.reader.from_yaml import yaml_documents

        try:
            documents = list(yaml_documents(decode(raw), self._findings.budget, (RESET, OVERRIDE)))
        except ParseError as error:
            self._findings.stop(Origin(name, error.line), (), str(error))
        for document in documents:
            for path, line, message in document.problems:
                self._findings.problem(Origin(name, line), path, message)
        if any(document.root is None for document in documents):
            self._findings.incomplete = True
            return None
        return [each.root for each in documents if each.root and not each.root.null]


def _read(path: str, *, stream: bool) -> bytes:
    # Opening a named pipe waits for a writer, and a device may never end.
    if not (stream or path == os.devnull or stat.S_ISREG(os.stat(path).st_mode)):
        raise OSError(0, "it is not a regular file")
    with open(path, "rb") as file:
        return file.read(MAX_FILE_BYTES + 1)
