"""Env files, as Compose reads them. No message quotes a value, or any part of one.

python-dotenv's parser will not do: it has no `KEY: value`, treats backslashes differently,
and does not say how a value was quoted, which decides whether `$` is text.
"""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, cast

from covey.compose.load.findings import Findings
from covey.compose.load.interpolation import MissingVariable, substitute
from covey.compose.load.values import Value
from covey.compose.project import Origin
from covey.schemas.manifest.problems import InvalidManifest
from covey.schemas.manifest.reader.decoding import decode
from covey.schemas.manifest.reader.tree import ParseError

_BLANKS = r"[^\S\n]*+"
_GAP = re.compile(r"(?:\s++|#.*+)*+")
_KEY = re.compile(
    rf"(?:export[^\S\n]++(?=\w))?([\w.\[\]-]++){_BLANKS}(?:([=:]){_BLANKS}|$)", re.MULTILINE
)
_QUOTED = re.compile(r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'""", re.DOTALL)
_REST_OF_LINE = re.compile(".*")
_ESCAPE = re.compile(r'\\(0[0-3][0-7]{2}|[abfnrtv"\\$])')
_ESCAPES = dict(zip('abfnrtv"\\$', [*'\a\b\f\n\r\t\v"\\', "$$"], strict=True))
_NOT_A_SETTING = (
    "this line is not NAME=value; a name has no spaces, "
    "and a value with quotes or line breaks in it needs quotes around all of it"
)
_IF_TEXT = "if the $ is text, put the value in single quotes"


class _Setting(NamedTuple):
    line: int
    key: str
    text: str | None
    """None for a bare name, whose value comes from the caller."""
    literal: bool = False


def read_env_file(name: str, raw: bytes, lookup: Mapping[str, str]) -> dict[str, str]:
    """The file's variables. Its values may name those of `lookup`, and its own earlier ones.

    Raises InvalidManifest, also for a variable that is not set.
    """
    findings = Findings()
    values = parse_env_file(name, raw, lookup, findings)
    if problems := findings.problems + findings.warnings:
        raise InvalidManifest(problems)
    return {key: value.data for key, value in values.items()}


def parse_env_file(
    name: str, raw: bytes, lookup: Mapping[str, str], findings: Findings, *, verbatim: bool = False
) -> dict[str, Value]:
    """As `read_env_file`, within a project. `verbatim` is Compose's `format: raw`."""
    try:
        text = decode(raw)
    except ParseError as error:
        findings.problem(Origin(name, error.line), (), str(error))
        return {}
    findings.spend(Origin(name, None), (), text.count("\n"), len(text))
    values: dict[str, Value] = {}
    own: dict[str, str] = {}
    variables = layered(lookup, own)
    for setting in (_verbatim_settings if verbatim else _settings)(name, text, findings):
        origin = Origin(name, setting.line)
        if (data := _value(setting, origin, variables, findings)) is not None:
            own[setting.key], values[setting.key] = data, Value(data, origin)
    return values


def layered(*layers: Mapping[str, str]) -> Mapping[str, str]:
    """A view in which the first layer that has a variable wins."""
    return ChainMap[str, str](*cast(Any, layers))


def _value(
    setting: _Setting, origin: Origin, variables: Mapping[str, str], findings: Findings
) -> str | None:
    path = (setting.key,)
    if setting.text is None:
        value = variables.get(setting.key)
        findings.spend(origin, path, 0, len(value or ""))
        return value
    if setting.literal:
        return setting.text

    def on_unset(_: str) -> None:
        findings.warn(origin, path, f"its value names a variable that is not set; {_IF_TEXT}")

    try:
        return substitute(
            setting.text, variables, on_unset, lambda n: findings.spend(origin, path, 0, n)
        )
    except MissingVariable:
        findings.problem(origin, path, "its value requires a variable that is not set; set that")
    except ValueError:
        findings.problem(origin, path, f"its value has a ${{ that cannot be read; {_IF_TEXT}")
    return ""


def _settings(name: str, text: str, findings: Findings) -> Iterator[_Setting]:
    position, counted, line = 0, 0, 1
    while (position := _skip(_GAP, text, position)) < len(text):
        line, counted = line + text.count("\n", counted, position), position
        if not (found := _KEY.match(text, position)):
            findings.problem(Origin(name, line), (), _NOT_A_SETTING)
            # What follows may be the rest of a secret, which must not be taken for names.
            return
        key, position = found[1], found.end()
        if not found[2]:
            yield _Setting(line, key, None)
        elif not text.startswith(("'", '"'), position):
            start, position = position, _skip(_REST_OF_LINE, text, position)
            yield _Setting(line, key, text[start:position].partition(" #")[0].rstrip())
        elif quoted := _QUOTED.match(text, position):
            inner, position = quoted[0][1:-1], quoted.end()
            if quoted[0][0] == "'":
                yield _Setting(line, key, inner.replace("\\'", "'"), literal=True)
            else:
                yield _Setting(line, key, _ESCAPE.sub(_unescape, inner))
        else:
            findings.problem(Origin(name, line), (key,), "its value has no closing quote")
            return


def _verbatim_settings(name: str, text: str, findings: Findings) -> Iterator[_Setting]:
    for line, content in enumerate(map(str.lstrip, text.split("\n")), start=1):
        key, equals, value = content.partition("=")
        if not content or content.startswith("#"):
            continue
        if key.split() == [key]:
            yield _Setting(line, key, value if equals else None, literal=True)
        else:
            findings.problem(Origin(name, line), (), "this line is not NAME=value")


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position


def _unescape(escape: re.Match[str]) -> str:
    return _ESCAPES.get(escape[1]) or chr(int(escape[1], 8))
