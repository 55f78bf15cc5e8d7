"""A task's log on disk: numbered segments of `MICROSECONDS o|e TEXT` records, one to a line.

`O` or `E` means that the task wrote no newline after the text. An empty file `NUMBER.gap` means
that output was lost before that segment.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from covey.agent.drivers.shared.files import append
from covey.agent.drivers.shared.limits import SEGMENT_BYTES, SEGMENTS_KEPT

STDOUT, STDERR = b"o", b"e"
LONGEST_LINE = 16 * 1024
"""A longer line is stored as several records."""


class LogWriter:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._segment = 0
        self._size = 0
        self._unmarked_gap = False
        # Made now, since a full disk would later leave nowhere to mark a gap.
        directory.mkdir(exist_ok=True)
        append(self._path, b"")

    def write(self, stream: bytes, data: bytes) -> int:
        """Store whole lines or part of one, and return the bytes that they take."""
        ended = data.endswith(b"\n")
        prefix = b"%d %b " % (time.time_ns() // 1000, stream if ended else stream.upper())
        records = prefix + data.removesuffix(b"\n").replace(b"\n", b"\n" + prefix) + b"\n"
        try:
            if self._size >= SEGMENT_BYTES or self._unmarked_gap:
                self._rotate()
            self._size = append(self._path, records)
        except OSError:
            self._note_gap()
        return len(records)

    @property
    def _path(self) -> Path:
        return self._directory / str(self._segment)

    def _note_gap(self) -> None:
        """Mark lost output with an empty file, which fits on a full disk. The task runs on."""
        with suppress(OSError):
            if gap_file(self._directory, self._segment).exists() and not self._path.stat().st_size:
                return
        self._unmarked_gap = True
        with suppress(OSError):
            self._rotate()

    def _rotate(self) -> None:
        segment = self._segment + 1
        (self._directory / str(segment - SEGMENTS_KEPT)).unlink(missing_ok=True)
        gap_file(self._directory, segment - SEGMENTS_KEPT).unlink(missing_ok=True)
        if self._unmarked_gap:
            gap_file(self._directory, segment).touch()
        append(self._directory / str(segment), b"")
        self._segment, self._size, self._unmarked_gap = segment, 0, False


def gap_file(directory: Path, segment: int) -> Path:
    return directory / f"{segment}.gap"


def split_output(data: bytes) -> tuple[list[bytes], bytes]:
    """Return runs of whole lines and pieces of long ones, and then the unfinished rest."""
    pieces: list[bytes] = []
    while True:
        if not (end := data.rfind(b"\n", 0, LONGEST_LINE + 1) + 1):
            if len(data) <= LONGEST_LINE:
                return pieces, data
            # Cut between UTF-8 characters, if that is what they are.
            cuts = range(LONGEST_LINE, LONGEST_LINE - 4, -1)
            end = next((cut for cut in cuts if data[cut] & 0xC0 != 0x80), LONGEST_LINE)
        pieces.append(data[:end])
        data = data[end:]


def segments(directory: Path) -> list[int]:
    """Return the segments' numbers, oldest first. All but the last are complete."""
    try:
        return sorted(int(name) for name in os.listdir(directory) if name.isdigit())
    except FileNotFoundError:
        return []


def delete_log(directory: Path) -> None:
    with suppress(FileNotFoundError):
        for segment in directory.iterdir():
            segment.unlink()
        directory.rmdir()
