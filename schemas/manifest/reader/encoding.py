"""From a file's bytes to its text, however an editor saved it."""

import json

from covey.schemas.manifest.limits import MAX_FILE_BYTES
from covey.schemas.manifest.reader.tree import Unreadable
from covey.schemas.units import describe_size


def decode_text(raw: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, and with any line ending."""
    if len(raw) > MAX_FILE_BYTES:
        raise Unreadable(f"is larger than the limit of {describe_size(MAX_FILE_BYTES)}")
    encoding = json.detect_encoding(raw)  # YAML tells its encodings apart in the same way.
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise Unreadable("is not valid UTF-8 or UTF-16 text; save it as UTF-8", line) from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined with `cat` keep their marks.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n")
