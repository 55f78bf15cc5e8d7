"""YAML text as trees. Only ruamel's parser is used: it constructs nothing and expands nothing."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, cast

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import Scanner

from covey.schemas.manifest.limits import MAX_DOCUMENTS, MAX_VALUES
from covey.schemas.manifest.reader.tree import (
    TOO_MANY,
    Budget,
    Builder,
    Document,
    Node,
    ParseError,
    ParseProblem,
    Usage,
)

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|map|seq|merge)")
_BOUNDARY = re.compile(r"^(?:---(?=\s|\Z)|%(?:YAML|TAG) )", re.MULTILINE)
_CONTENT = re.compile(r"^(?:---|\.\.\.)?+[ \t]*+[^#\s]", re.MULTILINE)
_BLANKS = re.compile(r"[ \t]*(#|\n|\0)?")
_BARE_CRON = r"\b(?:cron|schedule): +[*@]"
_QUOTE_CRON = 'put quotes around a schedule that starts with * or @, as in {cron: "*/5 * * * *"}'
# Neither repeats the word, since it may be a password that lacks its quotes.
_NO_TAG = "a value that starts with ! is a tag, which is not allowed; if it is text, quote it"
_NO_ANCHOR = "*NAME needs a complete &NAME earlier in the same document; if it is text, quote it"
_HINTS = {
    _BARE_CRON: _QUOTE_CRON,
    r"^ *\t": "indent with spaces, not tabs",
    r"^(?!.*['\"]).*\{\{": 'put quotes around a value with a template, as in "{{.Ports.http}}"',
    r"(?:^|:|-) *\u00a0": "the line has a no-break space; use an ordinary one",
    r"^```": "remove the Markdown fence around the manifest",
    r"\S\t": "put quotes around a value with a tab in it",
    r"^[^:]*: [^'\"{\[].*: ": 'put quotes around a value with ": " in it',
}


class _TabTolerantScanner(Scanner):
    """YAML forbids tabs only as indentation. ruamel refuses them after a colon or a value too."""

    def scan_to_next_token(self) -> None:
        reader, plain = cast(Any, self).reader, cast(Any, super())
        plain.scan_to_next_token()
        while reader.peek() == "\t" and (blanks := _BLANKS.match(reader.buffer, reader.pointer)):
            before = reader.buffer[reader.pointer - reader.column : reader.pointer]
            if not blanks[1] and not before.strip():
                return
            reader.forward(len(blanks[0]) - len(blanks[1] or ""))
            plain.scan_to_next_token()


def yaml_documents(
    text: str, budget: Budget | None = None, tags: Collection[str] = ()
) -> Iterator[Document]:
    """Each document. They are parsed apart, so that a syntax error hides nothing in the others.

    Files may share a `budget`. Only YAML's own tags and `tags` are allowed.
    """
    # The parser is slow, so a file with far too much in it is refused before that sees it.
    if text.count("\n") + text.count(",") > MAX_VALUES:
        raise ParseError(f"has more than the limit of {MAX_VALUES:,} lines and commas")
    budget = budget or Budget()
    parts = [(line, part) for line, part in _split(text) if _CONTENT.search(part)]
    if len(parts) > MAX_DOCUMENTS:
        raise ParseError(TOO_MANY)
    for first_line, part in parts:
        yaml: Any = YAML(typ="base", pure=True)
        yaml.Scanner = _TabTolerantScanner
        try:
            yield from _assemble(yaml.parse(part), part, first_line, budget, tags)
        # ruamel raises the last three for a bad escape or directive.
        except (MarkedYAMLError, ReaderError, ValueError, OverflowError, AssertionError) as error:
            offset, reason = _explain(error, part)
            yield Document(
                None, [ParseProblem((), first_line + offset, f"not valid YAML: {reason}")]
            )


def _split(text: str) -> Iterator[tuple[int, str]]:
    start, line, after_directive = 0, 1, False
    for found in _BOUNDARY.finditer(text):
        if not after_directive:
            part = text[start : found.start()]
            yield line, part
            start, line = found.start(), line + part.count("\n")
        after_directive = found[0] != "---"
    yield line, text[start:]


def _assemble(
    stream: Iterable[Any], text: str, first_line: int, budget: Budget, tags: Collection[str]
) -> Iterator[Document]:
    builder = Builder(budget, merges=True)
    anchors: dict[str, tuple[Node, Usage]] = {}
    open_containers: list[tuple[Any, Usage]] = []
    previous_end = 0
    for event in stream:
        kind, line, before = event.__class__, first_line + event.start_mark.line, budget.used
        if (
            (tag := getattr(event, "tag", None))
            and tag not in tags
            and not _STANDARD_TAG.fullmatch(tag)
        ):
            builder.add_problem(line, _NO_TAG)
        if kind is events.ScalarEvent:
            in_braces = bool(open_containers) and open_containers[-1][0].flow_style
            bare = in_braces and _lacks_colon(event, text[previous_end : event.end_mark.index])
            node = builder.scalar(Node(None, line) if bare else _scalar(event, line, tags))
            if event.anchor:
                anchors[event.anchor] = node, Usage(1, len(event.value))
        elif kind in (events.MappingStartEvent, events.SequenceStartEvent):
            builder.begin({} if kind is events.MappingStartEvent else [], line)
            open_containers.append((event, before))
        elif kind in (events.MappingEndEvent, events.SequenceEndEvent):
            opening, before = open_containers.pop()
            node = builder.end(opening.tag if opening.tag in tags else None)
            # An anchor is known only once its value has ended, so it cannot contain itself.
            if opening.anchor:
                anchors[opening.anchor] = node, budget.used.since(before)
        elif kind is events.AliasEvent:
            if event.anchor not in anchors:
                cron = re.search(_BARE_CRON, text.split("\n")[int(event.start_mark.line)])
                message = _QUOTE_CRON if cron else _NO_ANCHOR
                yield Document(None, [ParseProblem((), line, message)])
                return
            builder.repeat(*anchors[event.anchor], line)
        elif kind is events.DocumentEndEvent:
            yield builder.document
            builder, anchors = Builder(budget, merges=True), {}
        previous_end = event.end_mark.index


def _lacks_colon(event: Any, since_previous: str) -> bool:
    """Whether this is the value that YAML makes up for `b` in `{HOSTS: a,b}`."""
    return not event.value and not event.style and ":" not in since_previous


def _scalar(event: Any, line: int, tags: Collection[str]) -> Node:
    custom, standard = (event.tag, None) if event.tag in tags else (None, event.tag)
    null = standard.endswith(":null") if standard else not event.style and event.value in _NULLS
    text: str = event.value
    if event.style == '"':
        # JSON writes an emoji as two escapes, and ruamel leaves them as two halves.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    return Node(text, line, null, custom)


def _explain(error: Any, text: str) -> tuple[int, str]:
    """The line within `text`, from 0, and what is wrong there."""
    if error.__class__ is ReaderError:
        offset = text.count("\n", 0, error.position)
        return offset, f"the control character U+{error.character:04X} is not allowed"
    if not getattr(error, "problem_mark", None):
        return 0, "this document has an invalid escape or directive"
    lines = text.rstrip("\n").split("\n")
    reason = " ".join(str(part) for part in (error.problem, error.context) if part)
    unclosed = re.search("quoted scalar|simple key|<stream end>", reason)
    mark = error.context_mark if unclosed and error.context_mark else error.problem_mark
    offset = min(int(mark.line), len(lines) - 1)
    if offset and ":\u00a0" in lines[offset - 1]:
        offset -= 1  # That line was taken for text, so the parser stumbled only on the next.
    for pattern, hint in _HINTS.items():
        if re.search(pattern, lines[offset][:500]):
            return offset, hint
    if re.search("<block end>|mapping values", reason):
        return offset, "this line does not fit the ones above it; check indentation and colons"
    return offset, _NO_TAG if "tag handle" in reason else reason[:200]
