"""Puts a project together from its files, and from the projects that they include."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from covey.compose.load.environment import fill_bare_variables, read_variables
from covey.compose.load.extends import apply_extends
from covey.compose.load.files import Files
from covey.compose.load.findings import Findings
from covey.compose.load.interpolation import interpolate
from covey.compose.load.long_form import long_form
from covey.compose.load.merging import cost_of, merge, same
from covey.compose.load.paths import REMOTE, resolve_paths, set_build_contexts
from covey.compose.load.schema import PROJECT, SECTIONS
from covey.compose.load.values import Value
from covey.compose.project import Origin
from covey.schemas.manifest.limits import MAX_DEPTH
from covey.schemas.manifest.rules import Path as KeyPath


@dataclass
class Assembly:
    """One project: the whole, or one that is included."""

    files: Files
    findings: Findings
    directory: Path
    variables: Mapping[str, str]
    chain: tuple[str, ...] = ()
    """The files that include this project, as real paths."""
    sources: dict[str, str] = field(default_factory=dict[str, str])
    """The variables that secrets and configs are made from. All assemblies share it."""
    _extended: dict[str, Value | None] = field(default_factory=dict[str, Value | None])

    def project(self, files: Sequence[tuple[str, bytes]]) -> Value:
        """The files merged, each given as its name in messages and its bytes."""
        project: Value | None = None
        for name, raw in files:
            chain = (*self.chain, os.path.realpath(name))
            for document in self._documents(name, raw, self.directory, again=bool(self.chain)):
                document = self._with_includes(document, chain)
                apply_extends(document, self._open_extended, self.findings)
                project = self._merge(project, document) if project else document
        # The copy leaves out what was reset.
        project = project.copy() if project else Value({}, Origin(files[0][0], None))
        set_build_contexts(project, self.directory)
        fill_bare_variables(project, ("environment",), self.variables, self.findings)
        self._note_sources(project)
        return project

    def _merge(self, base: Value, over: Value) -> Value:
        """Counted, or many small overrides of one huge list would take very long."""
        self.findings.spend(over.origin, (), cost_of(base, over))
        return merge(base, over, PROJECT)

    def _documents(self, name: str, raw: bytes, directory: Path, *, again: bool) -> list[Value]:
        home = self.variables.get("HOME") or os.path.expanduser("~")
        documents: list[Value] = []
        for node in self.files.use(name, raw, again=again):
            document = interpolate(node, name, self.variables, self.findings)
            document = long_form(document, self.findings)
            parts = [document, *(document.fields.get(section, document) for section in SECTIONS)]
            self.findings.incomplete |= any(part.dropped and not part.tag for part in parts)
            if not document.dropped:
                resolve_paths(document, directory, home)
                documents.append(document)
        return documents

    def _open_extended(self, file: Value, at: KeyPath) -> Value | None:
        if file.data not in self._extended:
            if (raw := self.files.read(file, at)) is None:
                return None
            name, merged = self.files.name(file.data), file.derive({})
            for document in self._documents(name, raw, Path(file.data).parent, again=True):
                merged = self._merge(merged, document)
            self._extended[file.data] = None if self.files.parse(name, raw) is None else merged
        return self._extended[file.data]

    def _with_includes(self, document: Value, chain: tuple[str, ...]) -> Value:
        """The document, laid over what it includes."""
        imported = document.derive({section: dict[str, object]() for section in SECTIONS})
        for at, entry in document.matches("include", "*"):
            if project := self._included(entry, at, chain):
                self._import(project, imported)
            else:
                self.findings.incomplete = True
        document.fields.pop("include", None)
        for section, shape in SECTIONS.items():
            if (found := imported.fields[section]).fields:
                own = document.fields.get(section)
                document.fields[section] = merge(found, own, shape) if own else found
        return document

    def _import(self, project: Value, into: Value) -> None:
        for section, shape in SECTIONS.items():
            known = into.fields[section]
            for name, value in project.fields.get(section, project.derive({})).fields.items():
                if not (first := known.fields.get(name)):
                    known.fields[name] = value
                elif not same(first, value):
                    place = f"{first.origin.file}:{first.origin.line}"
                    message = f"is also included from {place}; the two are merged, and that wins"
                    self.findings.warn(value.origin, (section, name), message)
                    known.fields[name] = merge(value, first, shape.item)

    def _included(self, entry: Value, at: KeyPath, chain: tuple[str, ...]) -> Value | None:
        if len(chain) > MAX_DEPTH:
            self.findings.stop(entry.origin, at, f"is nested deeper than the limit of {MAX_DEPTH}")
        if not (paths := list(entry.find("path", "*"))):
            if "path" not in entry.fields:
                self.findings.problem(entry.origin, (*at, "path"), "is required")
            return None
        files: list[tuple[str, bytes]] = []
        for path in paths:
            if REMOTE.match(path.data):
                message = f"{path.shown} is not fetched; download it, and include the copy"
                return self.findings.problem(path.origin, at, message)
            if (raw := self.files.read(path, at)) is None:
                return None
            if os.path.realpath(path.data) in chain:
                message = f"{path.shown} leads back to this file; remove one include of the cycle"
                return self.findings.problem(path.origin, at, message)
            files.append((self.files.name(path.data), raw))
        directory = Path(entry.get("project_directory") or os.path.dirname(paths[0].data))
        env_files = list(entry.find("env_file", "*")) or self.files.default_env_file(directory)
        variables = read_variables(env_files, (*at, "env_file"), self.variables, self.files)
        inner = Assembly(self.files, self.findings, directory, variables, chain, self.sources)
        return inner.project(files)

    def _note_sources(self, project: Value) -> None:
        """A secret of an included project may come from a variable that only its env file sets."""
        for section in ("secrets", "configs"):
            for at, source in project.matches(section, "*", "environment"):
                value = self.variables.get(source.data)
                if value is not None and self.sources.setdefault(source.data, value) != value:
                    message = f"{source.shown} has another value in another project; rename one"
                    self.findings.reject(source, at, message)
