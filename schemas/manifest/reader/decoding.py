"""A file's bytes as text."""

import json
from io import BytesIO, TextIOWrapper

from covey.schemas.manifest.limits import MAX_FILE_BYTES
from covey.schemas.manifest.reader.tree import ParseError
from covey.schemas.units import describe_size


def decode(raw: bytes) -> str:
    """The YAML parser cannot take the bytes: it reads no UTF-32, and UTF-16 only with a mark."""
    if len(raw) > MAX_FILE_BYTES:
        raise ParseError(f"is larger than the limit of {describe_size(MAX_FILE_BYTES)}")
    try:
        text = TextIOWrapper(BytesIO(raw), json.detect_encoding(raw)).read()
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise ParseError("is not valid UTF-8 or UTF-16 text; save it as UTF-8", line) from None
    # Files that were joined with `cat` keep their byte-order marks.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n")
