"""A directory as the value of a secret or config: a tar archive, compressed with bzip2.

Equal files must give equal bytes on every machine, or an unchanged apply would replace tasks. So
the archive has no times or owners, and is not gzip: zlib and zlib-ng compress differently.
"""

import io
import tarfile
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from covey.schemas.errors import quoted
from covey.schemas.objects.secrets import MAX_VALUE_BYTES
from covey.schemas.units import format_size

MAX_ENTRIES = 1000
MAX_UNPACKED_BYTES = 8 * 1024**2
MAX_PATH_BYTES = 512
_LONGEST_NAME = 255
_BLOCK = tarfile.BLOCKSIZE
_LARGEST_TAR = MAX_UNPACKED_BYTES + (MAX_ENTRIES + 20) * (4 * _BLOCK + MAX_PATH_BYTES)
_ENCODING = "utf-8", "surrogateescape"

_TOO_MANY = f"has more than {MAX_ENTRIES:,} files and directories"
_TOO_LARGE = f"has more than {format_size(MAX_UNPACKED_BYTES)} in its files"
_NO_ARCHIVE = "is not a packed directory"


class BadArchive(ValueError):
    """The message goes after the directory's name."""


class Entry(NamedTuple):
    path: str
    """From the top of the directory, with `/` between names."""
    content: bytes | None = None
    """None for a directory."""
    executable: bool = False


def pack(entries: Iterable[Entry]) -> bytes:
    """Each directory must come before what it holds. No entry is asked for once past a limit."""
    import bz2  # Some builds of Python lack it, and they can do everything else.

    buffer = io.BytesIO()
    for entry in sorted(_checked(entries), key=lambda each: each.path.encode(*_ENCODING)):
        header, content = tarfile.TarInfo(entry.path), entry.content or b""
        header.type = tarfile.DIRTYPE if entry.content is None else tarfile.REGTYPE
        header.mode = 0o755 if entry.executable or entry.content is None else 0o644
        header.size = len(content)
        buffer.write(header.tobuf(tarfile.GNU_FORMAT, *_ENCODING))
        buffer.write(content + bytes(-len(content) % _BLOCK))
    value = bz2.compress(buffer.getvalue() + bytes(2 * _BLOCK))
    if len(value) > MAX_VALUE_BYTES:
        size, limit = -(-len(value) // 1024), MAX_VALUE_BYTES // 1024
        raise BadArchive(f"is {size:,}Ki when compressed, and the limit is {limit}Ki")
    return value


def unpack(value: bytes) -> list[Entry]:
    """Read any bytes safely. Each entry is new, and lies at the top or in an earlier directory."""
    import bz2

    decompressor = bz2.BZ2Decompressor()
    try:
        tar = decompressor.decompress(value, _LARGEST_TAR + 1)
        if len(tar) > _LARGEST_TAR:
            raise BadArchive(_TOO_LARGE)
        if not decompressor.eof or decompressor.unused_data:
            raise BadArchive(_NO_ARCHIVE)
        return list(_checked(_read(io.BytesIO(tar))))
    except (OSError, tarfile.HeaderError):
        raise BadArchive(_NO_ARCHIVE) from None


def _read(tar: io.BytesIO) -> Iterator[Entry]:
    """`TarFile` would also act on sparse files and pax headers, whose cost has no bound."""
    long_name = None
    while (block := tar.read(_BLOCK)) != bytes(_BLOCK):
        header = tarfile.TarInfo.frombuf(block, *_ENCODING)
        if not 0 <= header.size <= _LARGEST_TAR:
            raise BadArchive(_TOO_LARGE)
        content = tar.read(header.size)
        tar.seek(-header.size % _BLOCK, io.SEEK_CUR)
        if header.type == tarfile.GNUTYPE_LONGNAME and long_name is None:
            long_name = content.rstrip(b"\0").decode(*_ENCODING)
            continue
        path, long_name = long_name or header.name, None
        if header.type == tarfile.DIRTYPE:
            yield Entry(path.removesuffix("/"))
        elif header.type == tarfile.REGTYPE:
            yield Entry(path, content, bool(header.mode & 0o100))
        else:
            raise BadArchive(f"holds {quoted(path)}, which is neither a file nor a directory")


def _checked(entries: Iterable[Entry]) -> Iterator[Entry]:
    paths, directories, size = set[str](), {""}, 0
    for entry in entries:
        path, (parent, _, name) = entry.path, entry.path.rpartition("/")
        if len(path.encode(*_ENCODING)) > MAX_PATH_BYTES:
            raise BadArchive(f"holds a path of more than {MAX_PATH_BYTES} bytes, {quoted(path)}")
        if len(name.encode(*_ENCODING)) > _LONGEST_NAME:
            raise BadArchive(f"holds a name of more than {_LONGEST_NAME} bytes, {quoted(name)}")
        plain = name not in ("", ".", "..") and "\0" not in name and not path.startswith("/")
        if not plain or parent not in directories:
            raise BadArchive(f"holds {quoted(path)}, which is in none of its directories")
        if path in paths:
            raise BadArchive(f"holds {quoted(path)} twice")
        paths.add(path)
        if entry.content is None:
            directories.add(path)
        size += len(entry.content or b"")
        if len(paths) > MAX_ENTRIES:
            raise BadArchive(_TOO_MANY)
        if size > MAX_UNPACKED_BYTES:
            raise BadArchive(_TOO_LARGE)
        yield entry
