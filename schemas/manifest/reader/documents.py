"""The entry points: finds the manifests in files or requests, and checks them as one set."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from covey.schemas.errors import closest, one_of, printable, quoted
from covey.schemas.manifest.field_types import EXTENSION_PREFIX
from covey.schemas.manifest.limits import MAX_DOCUMENTS
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.manifest.reader.decoding import decode
from covey.schemas.manifest.reader.from_json import (
    NotJson,
    document_from_data,
    json_documents,
    without_extensions,
)
from covey.schemas.manifest.reader.hints import KIND_ADVICE
from covey.schemas.manifest.reader.report import Report
from covey.schemas.manifest.reader.tree import (
    TOO_MANY,
    Budget,
    Document,
    Node,
    ParseError,
    ParseProblem,
)
from covey.schemas.manifest.reader.validation import validate
from covey.schemas.manifest.reader.variables import with_variables
from covey.schemas.manifest.rules import Path
from covey.schemas.objects.kind_info import AnyManifest
from covey.schemas.objects.kinds import MANIFESTS

_NAMESPACE = ("metadata", "namespace")
_LIST_FIELDS = {"items", "continue", "apiVersion", "kind"}
_OPENS_LIKE_JSON = re.compile(r'\s*(?:/[/*]|(?:\[\s*)?\{\s*["/}]|\[\s*[/\]])')


class ReadManifests(list[AnyManifest]):
    """Manifests that remember where each was written."""

    def __init__(self, read: Sequence[tuple[AnyManifest, Report, str | None]] = ()) -> None:
        super().__init__(manifest for manifest, _, _ in read)
        self._reports = {index: report for index, (_, report, _) in enumerate(read)}
        self._files = [file for _, _, file in read]

    def file_of(self, index: int) -> str:
        return self._files[index] or ""

    def locate(self, problem: Problem) -> Problem:
        """Add the file and line to a problem of a request that held these manifests, in order."""
        report = None if problem.document is None else self._reports.get(problem.document)
        return report.locate(problem) if report else problem


def read_manifests(
    files: Sequence[tuple[str, bytes]],
    namespace: str | None = None,
    variables: Mapping[str, str] | None = None,
) -> ReadManifests:
    """The manifests in YAML or JSON files, each given as its display name and its bytes.

    Defaults are applied. Raises InvalidManifest with the problems of all files.
    With `namespace`, a manifest that names none goes there. One that names another is refused.
    """
    batch = _Batch(namespace, variables or {})
    for name, raw in files:
        batch.add(name, _parse(name, raw))
    return batch.finish(files[0][0] if len(files) == 1 else None)


def check_manifests(documents: Sequence[object]) -> list[AnyManifest]:
    """As `read_manifests`, for decoded JSON. A list of manifests counts as all that it holds."""
    batch, budget = _Batch(), Budget()
    batch.add(None, (document_from_data(data, budget) for data in documents))
    return batch.finish(None)


def read_mapping(name: str, raw: bytes) -> dict[str, str]:
    """The names and single values of a YAML or JSON file, or InvalidManifest. It quotes none."""
    problems: list[Problem] = []
    report, values = Report(problems, name), dict[str, str]()
    try:
        for root, mistakes in _parse(name, raw):
            for mistake in mistakes:
                report.add(mistake.path, mistake.message, mistake.line)
            if root and not root.null and not isinstance(root.value, dict):
                report.add((), 'must be a mapping of "NAME: value" pairs', root.line)
            for key, node in root.value.items() if root and isinstance(root.value, dict) else ():
                if isinstance(node.value, str):
                    values[key] = node.value
                elif not node.null:
                    report.add((key,), "must be a single value; if it is text, quote it", node.line)
    except ParseError as error:
        report.add((), str(error), error.line)
    if problems:
        raise InvalidManifest(problems)
    return values


def decode_json(body: bytes) -> object:
    """One strict JSON value, within the limits and without repeated keys, or InvalidManifest."""
    problems: list[Problem] = []
    report = Report(problems)
    try:
        values = json_documents(decode(body))
        first = next(values, None)
        if first is None or next(values, None):
            raise ParseError("must be exactly one JSON value")
    except ParseError as error:
        report.add((), f"request body: {error}", error.line)
        raise InvalidManifest(problems) from None
    value, document = first
    for problem in document.problems:
        report.add(problem.path, problem.message, problem.line)
    if problems:
        raise InvalidManifest(problems)
    return value


def _parse(name: str, raw: bytes) -> Iterator[Document]:
    """A file may hold JSON or YAML whatever its name, and standard input has no name.

    No parser reads both, since YAML has no `//` comments and no values in a row. And YAML in flow
    style can open just as JSON does.
    """
    text, not_json = decode(raw), None
    if _OPENS_LIKE_JSON.match(text):
        try:
            values = islice(json_documents(without_extensions(text)), MAX_DOCUMENTS + 1)
            yield from [document for _, document in values]
            return
        except NotJson as error:
            if name.lower().endswith(".json"):
                raise
            not_json = error
    # Most commands read no YAML, and ruamel is slow to load.
    from covey.schemas.manifest.reader.from_yaml import yaml_documents

    for document in yaml_documents(text):
        if not_json and document.root is None and "\n---" not in text:
            raise not_json
        yield document


class _Batch:
    def __init__(
        self, namespace: str | None = None, variables: Mapping[str, str] | None = None
    ) -> None:
        """Without `variables`, as in a request, `{{.Vars.NAME}}` is text like any other."""
        self._namespace, self._variables = namespace, variables
        self._manifests: list[tuple[AnyManifest, Report, str | None]] = []
        self._problems: list[Problem] = []
        self._defined_at: dict[tuple[object, str], str] = {}

    def add(self, file: str | None, documents: Iterable[Document]) -> None:
        start = len(self._problems)
        found: list[Document] = []
        try:
            for count, document in enumerate(documents, start=1):
                found += _unwrap(document, Report(self._problems, file))
                if max(count, len(self._manifests) + len(found)) > MAX_DOCUMENTS:
                    too_many = Problem(message=TOO_MANY, file=file and printable(file))
                    raise InvalidManifest([*self._problems, too_many])
        except ParseError as error:
            Report(self._problems, file).add((), str(error), error.line)
        budget = Budget()
        try:
            for index, document in enumerate(found):
                report = Report(self._problems, file, index, document.root)
                if document.root and self._variables is not None:
                    root = with_variables(document.root, self._variables, report, budget)
                    document = document._replace(root=root)
                self._check(document, report, file)
        except ParseError as error:
            Report(self._problems, file).add((), f"{error} and variables filled in", error.line)
        self._problems[start:] = sorted(self._problems[start:], key=lambda p: p.line or 0)

    def finish(self, only_file: str | None) -> ReadManifests:
        if not self._manifests and not self._problems:
            Report(self._problems, only_file).add((), "no manifests found")
        if self._problems:
            raise InvalidManifest(self._problems)
        return ReadManifests(self._manifests)

    def _check(self, document: Document, report: Report, file: str | None) -> None:
        for problem in document.problems:
            report.add(problem.path, problem.message, problem.line)
        if document.root is None or not (kind := _kind_of(document.root, report)):
            return
        _conceal_values(kind, document.root, report)
        manifest = validate(MANIFESTS[kind], document.root, report)
        if self._namespace is not None:
            manifest = _in_namespace(manifest, self._namespace, report)
        self._manifests.append((manifest, report, file))
        key, name = manifest.metadata.key, ("metadata", "name")
        if report.scope.valid(name, _NAMESPACE):
            if first := self._defined_at.get((kind, key)):
                report.add(name, f"the {kind.lower()} {key} is also defined at {first}")
            self._defined_at.setdefault((kind, key), report.place(name))


def _conceal_values(kind: str, root: Node, report: Report) -> None:
    """Report what may be a secret's value in the wrong place. The usual message would quote it."""
    spec = root.child("spec")
    if isinstance(root.value, str) and "=" in root.value:
        report.add((), "holds NAME=VALUE, and no manifest; a file of variables goes in --var-file")
        report.silence(())
    elif kind != "Secret" or spec is None or spec.null:
        return
    elif isinstance(spec.value, str):
        report.add(("spec",), "must be a mapping, as in {file: PATH} or {variable: NAME}")
        report.silence(("spec",))
    elif isinstance(spec.value, dict) and any(
        each.value is None and not each.null for each in spec.value.values()
    ):
        advice = "put a space after each colon, and quotes around a value with a comma"
        report.add(("spec",), f"has a field with no value; inside {{ }}, {advice}")
        report.silence(("spec",))


def _in_namespace(manifest: AnyManifest, namespace: str, report: Report) -> AnyManifest:
    metadata = manifest.metadata
    named = report.scope.given(_NAMESPACE) and report.scope.valid(_NAMESPACE)
    if named and metadata.namespace != namespace:
        report.reject(
            _NAMESPACE,
            f"{metadata.name} is in {metadata.namespace}, but -n asks for {namespace}; "
            "leave out one of the two",
        )
    return replace(manifest, metadata=replace(metadata, namespace=namespace))


def _kind_of(root: Node, report: Report) -> str | None:
    """The kind to read a manifest as. One that names none is checked as the first, a Service.

    A kind that cannot be applied gets one message, and not one for each of its fields.
    """
    kind = root.value.get("kind") if isinstance(root.value, dict) else None
    if not kind or kind.null or not isinstance(kind.value, str):
        return next(iter(MANIFESTS))
    if meant := kind.value if kind.value in MANIFESTS else closest(kind.value, MANIFESTS):
        return meant
    message = f"only a {one_of(MANIFESTS)} can be applied, not {quoted(kind.value)}"
    advice = KIND_ADVICE.get(kind.value.lower())
    report.add(("kind",), f"{message}; {advice}" if advice else message, kind.line)
    return None


def _unwrap(document: Document, report: Report) -> list[Document]:
    """The manifests in a document, which may be empty, one manifest, a list or `{items: [...]}`."""
    root = document.root
    if root and root.null and not document.problems:
        return []
    items = root.value if root else None
    prefix: Path = ()
    if isinstance(items, dict) and "items" in items and "spec" not in items:
        for name, node in items.items():
            if name not in _LIST_FIELDS and not name.startswith(EXTENSION_PREFIX):
                report.add((name,), 'unknown field beside "items"', node.line)
        listed, prefix = items["items"], ("items",)
        if not isinstance(listed.value, list):
            report.add(prefix, "must be a list of manifests", listed.line)
            return []
        items = listed.value
    if not isinstance(items, list):
        return [document]
    found = [Document(item, []) for item in items]
    for path, line, message in document.problems:
        index = path[len(prefix)] if path[: len(prefix)] == prefix and path != prefix else None
        if isinstance(index, int) and index < len(found):
            found[index].problems.append(ParseProblem(path[len(prefix) + 1 :], line, message))
        else:
            report.add(path, message, line)
    return found
