"""`covey backup`."""

import os
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from covey.bus.backup.file import header_of
from covey.cli.config import connect
from covey.cli.exits import UsageError
from covey.cli.options import Region
from covey.cli.output.backup import inventory
from covey.cli.output.text import say, warn
from covey.common.files import replace_file
from covey.schemas import CoveyError
from covey.schemas.base import to_json

File = Annotated[str, Parameter(allow_leading_hyphen=True)]


async def backup(file: File, /, *, region: Region = None) -> None:
    """Save a consistent copy of the region's state, while it runs. It needs an admin's token.

    The file holds the cluster's own key, so keep it private. Secrets stay encrypted:
    COVEY_SECRETS_KEY is not in it, and neither is the data of volumes.

    Args:
        file: Where to write it, or - for stdout. An existing file is replaced.
    """
    check_file_argument(file)
    if file == "-" and sys.stdout.isatty():
        raise UsageError("cannot write a backup to a terminal; name a file, or redirect stdout")
    async with connect(region) as client:
        taken = await client.backup()
    header = header_of(taken)
    if file == "-":
        sys.stdout.buffer.write(to_json(taken))
        sys.stdout.buffer.flush()
        warn(f"Saved region {header.region}: {inventory(header)}.")
    else:
        _write(file, to_json(taken))
        say(f"Saved region {header.region} to {file}: {inventory(header)}.")


def check_file_argument(file: str) -> None:
    if not file or (file.startswith("-") and file != "-"):
        dashed = f"; if that is a file's name, write ./{file}" if file else ""
        raise UsageError(f"name a file, or - for a pipe{dashed}")


def _write(file: str, content: bytes) -> None:
    """Even after a power cut, the file is either the old one or all of the new."""
    path = Path(os.path.realpath(file))
    try:
        if path.exists() and not path.is_file():
            raise CoveyError(f"cannot write {file}: it is not a file; for a pipe, use -")
        replace_file(path, content, sync=True, shared=True)
    except OSError as error:
        raise CoveyError(f"cannot write {file}: {error.strerror}") from None
