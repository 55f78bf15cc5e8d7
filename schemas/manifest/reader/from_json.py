"""JSON text and decoded JSON as trees."""

import json
import re
from collections.abc import Iterator
from typing import Self, cast

from covey.schemas.manifest.reader.tree import TOO_DEEP, Budget, Builder, Document, Node, ParseError

_STRING = r'"(?:[^"\\]|\\.)*+"?'
_TOKEN = re.compile(_STRING + r'|[{}\[\]\n]|[^\s,:{}\[\]"]+')
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[}}\]])")
_VALUE_START = re.compile(r"\S")


class WrittenNumber(float):
    """A number that remembers its spelling: as a variable's value, 1.10 is not 1.1."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


class NotJson(ParseError):
    """The text may still be YAML."""


def without_extensions(text: str) -> str:
    """The text less the comments and trailing commas that editors allow. Lines keep their place."""
    for extension in (_COMMENT, _TRAILING_COMMA):
        text = extension.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)
    return text


def json_documents(text: str) -> Iterator[tuple[object, Document]]:
    """Each value in the text, decoded and as a tree. `jq` prints several in a row."""
    decoder = json.JSONDecoder(parse_float=WrittenNumber)
    budget, line, end = Budget(), 1, 0
    while found := _VALUE_START.search(text, end):
        start = found.start()
        line += text.count("\n", end, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            reason = error.msg.removesuffix(" at").removesuffix(" starting")
            reason = reason[0].lower() + reason[1:]
            raise NotJson(f"not valid JSON: {reason}, column {error.colno}", error.lineno) from None
        except ValueError:
            raise NotJson("not valid JSON: a number is out of range", line) from None
        except RecursionError:
            raise ParseError(TOO_DEEP, line) from None
        yield value, _tree_with_lines(text[start:end], line, budget)
        line += text.count("\n", start, end)


def document_from_data(data: object, budget: Budget) -> Document:
    builder = Builder(budget)
    _add_data(builder, data)
    return builder.document


def _tree_with_lines(valid_json: str, line: int, budget: Budget) -> Document:
    """The standard decoder tells neither lines nor repeated keys, so go over its input again."""
    builder = Builder(budget)
    for found in _TOKEN.finditer(valid_json):
        match found[0]:
            case "\n":
                line += 1
            case "{":
                builder.begin({}, line)
            case "[":
                builder.begin([], line)
            case "}" | "]":
                builder.end()
            case "null":
                builder.scalar(Node(None, line, null=True))
            case "NaN" | "Infinity" | "-Infinity" as constant:
                raise NotJson(f"not valid JSON: {constant} is not a number", line)
            case token:
                builder.scalar(Node(json.loads(token) if token[0] == '"' else token, line))
    return builder.document


def _add_data(builder: Builder, data: object) -> None:
    match data:
        case dict():
            builder.begin({}, None)
            for key, value in cast("dict[object, object]", data).items():
                builder.scalar(Node(str(key)))
                _add_data(builder, value)
            builder.end()
        case list() | tuple():
            builder.begin([], None)
            for item in cast("list[object]", data):
                _add_data(builder, item)
            builder.end()
        case None:
            builder.scalar(Node(None, null=True))
        case bool():
            builder.scalar(Node("true" if data else "false"))
        case WrittenNumber():
            builder.scalar(Node(data.text))
        case _:
            builder.scalar(Node(str(data)))
