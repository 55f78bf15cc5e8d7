"""A file's permissions, as people write them and as Covey prints them."""

import re
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from covey.schemas.wording import quoted

_HIGHEST = 0o777
_READ, _WRITE = 4, 2


def parse_file_mode(value: object) -> int:
    """Read `0400` or `0o400`, and also chmod's `400` and JSON's `256` where only one fits."""
    text = f"0{value:o}" if isinstance(value, int) else str(value).strip()
    if found := re.fullmatch("(?:0[oO]|(?=0))([0-7]{1,6})", text):
        readings = [int(found[1], 8)]
    elif re.fullmatch("[1-9][0-9]{2}", text):
        readings = [int(text, 8), int(text)] if re.fullmatch("[0-7]+", text) else [int(text)]
    else:
        readings = []
    readings = [mode for mode in readings if mode <= _HIGHEST]
    if len(readings) == 2 and sum(map(_is_usual, readings)) != 1:
        octal, decimal = map(format_file_mode, readings)
        raise ValueError(
            f'{text} is ambiguous; write "{octal}" if it is octal, or "{decimal}" if it is decimal'
        )
    if re.search("[89]", text) or len(readings) == 2:
        readings = list(filter(_is_usual, readings))
    if not readings:
        raise ValueError(
            f'{quoted(text)} is not a file mode; write it in octal, from "0000" to "0777", '
            'as in "0400"'
        )
    return readings[0]


def _is_usual(mode: int) -> bool:
    """The owner reads, whoever writes reads, and nobody may do more than those before them."""
    owner, group, others = mode >> 6, mode >> 3 & 7, mode & 7
    writers_read = all(each & _READ for each in (group, others) if each & _WRITE)
    return bool(owner & _READ) and writers_read and not (group & ~owner or others & ~group)


def format_file_mode(mode: int) -> str:
    return f"{mode:04o}"


FileMode = Annotated[
    int,
    PlainValidator(parse_file_mode),
    PlainSerializer(format_file_mode, return_type=str),
    WithJsonSchema({"type": ["string", "integer"], "examples": ["0400", "0644"]}),
]
