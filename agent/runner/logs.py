"""A task's log on disk: numbered segments of `MICROSECONDS o|e TEXT` lines."""

import os
import time
from contextlib import suppress
from pathlib import Path

from .files import append

STDOUT, STDERR = b"o", b"e"
SEGMENT_BYTES = 2 * 1024 * 1024
SEGMENTS_KEPT = 5
LONGEST_LINE = 16 * 1024
"""A longer line is stored as several."""


class LogWriter:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._segment = 0
        self._size = 0

    def write(self, stream: bytes, lines: bytes) -> int:
        """Store whole lines, and return the bytes that they take. A full disk drops them."""
        prefix = b"%d %b " % (time.time_ns() // 1000, stream)
        data = prefix + lines[:-1].replace(b"\n", b"\n" + prefix) + b"\n"
        with suppress(OSError):
            if self._size >= SEGMENT_BYTES:
                self._segment, self._size = self._segment + 1, 0
                (self._directory / str(self._segment - SEGMENTS_KEPT)).unlink(missing_ok=True)
            if not self._size:
                self._directory.mkdir(exist_ok=True)
            self._size = append(self._directory / str(self._segment), data)
        return len(data)


def whole_lines(data: bytes) -> tuple[bytes, bytes]:
    """Split output into lines of bounded length, and the start of the next one."""
    pieces: list[bytes] = []
    while True:
        if end := data.rfind(b"\n", 0, LONGEST_LINE + 1) + 1:
            pieces.append(data[:end])
        elif len(data) > LONGEST_LINE:
            # Cut between UTF-8 characters, if that is what they are.
            cuts = range(LONGEST_LINE, LONGEST_LINE - 4, -1)
            end = next((cut for cut in cuts if data[cut] & 0xC0 != 0x80), LONGEST_LINE)
            pieces.append(data[:end] + b"\n")
        else:
            return b"".join(pieces), data
        data = data[end:]


def segments(directory: Path) -> list[int]:
    """The oldest first. All but the last are complete."""
    try:
        return sorted(int(name) for name in os.listdir(directory) if name.isdigit())
    except FileNotFoundError:
        return []


def delete_log(directory: Path) -> None:
    with suppress(FileNotFoundError):
        for segment in directory.iterdir():
            segment.unlink()
        directory.rmdir()
