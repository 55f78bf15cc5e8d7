"""The text of commits and log entries: tab-separated lines, so that Lua never decodes an object.

guard    kind, key, part number, revision
write    op, kind, key, revisions, claims taken, claims freed, then each part (empty: unchanged)
entry    a header (era, sequence, previous era, writer, time in ms), then a record per object
record   op, kind, key, revisions, then each part (empty: never written)

`op` is c, u or d. Revisions are joined by spaces, claims by `|`. A part is JSON.

No other module knows this layout, or looks into a part's JSON without parsing it.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import MISSING, fields
from datetime import UTC, datetime
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Self, get_type_hints

from covey.bus.store.commit import Guard, Position, Revisions, Write
from covey.schemas import TaskState
from covey.schemas.base import API_VERSION, adapter, json_reader, to_json
from covey.schemas.objects.claims import claims_moved
from covey.schemas.objects.kinds import Kind, Stored

Operation = Literal["created", "updated", "deleted"]

_OPERATIONS: dict[bytes, Operation] = {b"c": "created", b"u": "updated", b"d": "deleted"}
_FIRST_PART = 4
_STATE_OPENING = b'{"state":"'
_STATES = {_STATE_OPENING + state.encode(): state for state in TaskState}
_REVISION = re.compile(rb'"revision":\w+')
"""A label of that name does not match, since its value begins with a quote."""


class Record(list[bytes]):
    """One object in the log or in a scan. Its fields are parsed only when they are asked for."""

    __slots__ = ()

    @classmethod
    def parse(cls, line: bytes) -> Self:
        return cls(line.split(b"\t"))

    @classmethod
    def of(cls, kind: Kind, key: str, revisions: Revisions, parts: Sequence[bytes]) -> Self:
        """The record of an object's creation."""
        head = "c", kind.__name__, key, _format_revisions(revisions)
        return cls((*map(str.encode, head), *parts))

    def __bytes__(self) -> bytes:
        return b"\t".join(self)

    @property
    def operation(self) -> Operation:
        return _OPERATIONS[self[0]]

    @property
    def kind_name(self) -> str:
        return self[1].decode()

    @property
    def key(self) -> str:
        return self[2].decode()

    @property
    def revisions(self) -> Revisions:
        return _parse_revisions(self[3])

    @property
    def parts(self) -> list[bytes]:
        return self[_FIRST_PART:]

    @property
    def task_state(self) -> TaskState | None:
        """A task's state, without the cost of parsing. None if that takes parsing after all."""
        if status := self[-1]:
            return _STATES.get(status[: status.find(b'"', len(_STATE_OPENING))])
        return TaskState.PENDING

    def status_may_have(self, field: str) -> bool:
        """False only if the last part, which is the status, has no such field at any depth."""
        return f'"{field}":'.encode() in self[-1]


class Entry(NamedTuple):
    """One commit, as it is logged and published."""

    position: Position
    follows: Position
    text: bytes

    @classmethod
    def parse(cls, text: bytes) -> "Entry":
        era, sequence, previous_era = map(int, text[: text.index(b"\n")].split(b"\t")[:3])
        return cls(Position(era, sequence), Position(previous_era, sequence - 1), text)

    @property
    def time(self) -> datetime:
        milliseconds = int(self.text[: self.text.index(b"\n")].split(b"\t")[4])
        return datetime.fromtimestamp(milliseconds / 1000, UTC)

    def records(self, kinds: Mapping[bytes, Kind]) -> Iterator[tuple[Kind, Record]]:
        """The records of these kinds, which are given by name."""
        for line in self.text.split(b"\n")[1:]:
            fields = line.split(b"\t")
            if line and (kind := kinds.get(fields[1])):
                yield kind, Record(fields)


def encode_guards(guards: Mapping[Guard, int]) -> str:
    return "\n".join(
        f"{guard.kind.__name__}\t{_plain(guard.key)}\t{guard.part_number + 1}\t{revision}"
        for guard, revision in guards.items()
    )


def encode_write(write: Write) -> bytes:
    kind, key, old, new, revisions = write
    taken, freed = ("|".join(map(_plain, claims)) for claims in claims_moved(old, new))
    op = "c" if old is None else "d" if new is None else "u"
    expected = _format_revisions(revisions)
    line = [f"{op}\t{kind.__name__}\t{_plain(key)}\t{expected}\t{taken}\t{freed}".encode()]
    for name, _, default in _parts(kind):
        part = getattr(new, name, None)
        unchanged = part is getattr(old, name) if old else part == default
        line.append(b"" if part is None or unchanged else to_json(part))
    return b"\t".join(line)


def decode_record(
    kind: Kind, record: Record, old: Stored | None = None, old_revisions: Revisions = ()
) -> tuple[Stored, Revisions]:
    """Build the record's object, parsing only the parts that differ from `old`."""
    revisions = _parse_revisions(record[3])
    obj = object.__new__(kind)  # The parts are not validated again, which halves the cost.
    for put, source, take in _recipe(kind, revisions, old_revisions if old else ()):
        put(obj, take(old if source is None else record[source]))
    return obj, revisions


@lru_cache(maxsize=1024)
def _parse_revisions(text: bytes) -> Revisions:
    """Objects that were written together share one tuple."""
    return tuple(map(int, text.split()))


@lru_cache(maxsize=1024)
def _format_revisions(revisions: Revisions) -> str:
    return " ".join(map(str, revisions))


_Step = tuple[Callable[[Any, Any], None], int | None, Callable[[Any], object]]


@lru_cache(maxsize=1024)
def _recipe(kind: Kind, revisions: Revisions, old_revisions: Revisions) -> list[_Step]:
    """For each part: its setter, its field in the record (None: in `old`), and how to take it."""
    steps: list[_Step] = []
    for index, (name, read, default) in enumerate(_parts(kind)):
        put = getattr(kind, name).__set__
        if not revisions[index]:
            steps.append((put, None, lambda _, unwritten=default: unwritten))
        elif old_revisions and revisions[index] == old_revisions[index]:
            steps.append((put, None, attrgetter(name)))
        else:
            steps.append((put, _FIRST_PART + index, read))
    return steps


def expand_parts(kind: Kind, record: Record, known: Mapping[bytes, bytes]) -> dict[str, bytes]:
    """Each part's JSON as users see it. The stored text lacks nulls, and fields added since.

    `known` maps some stored texts to their expansions.
    """
    return {
        name: known.get(text) or expand(text)
        for (name, expand), text in zip(_expanders(kind), record.parts, strict=True)
    }


def document_json(kind: Kind, record: Record, parts: Mapping[str, bytes]) -> bytes:
    """An object's JSON from its expanded parts, with `metadata.revision` filled in."""
    metadata = _REVISION.sub(b'"revision":%d' % max(record.revisions), parts["metadata"], 1)
    return _document_template(kind, *parts) % tuple({**parts, "metadata": metadata}.values())


@cache
def _document_template(kind: Kind, *parts: str) -> bytes:
    blanks = ",".join(f'"{name}":%b' for name in parts)
    return f'{{"apiVersion":"{API_VERSION}","kind":"{kind.__name__}",{blanks}}}'.encode()


@cache
def _expanders(kind: Kind) -> list[tuple[str, Callable[[bytes], bytes]]]:
    shapes = get_type_hints(kind)

    def expander(shape: object, default: object) -> Callable[[bytes], bytes]:
        read, write = json_reader(shape), adapter(shape).serializer.to_json

        # An object's next commit usually comes soon, and leaves most of its parts as they were.
        @lru_cache(maxsize=512)
        def expand(text: bytes) -> bytes:
            return write(read(text) if text else default)

        return expand

    return [(name, expander(shapes[name], default)) for name, _, default in _parts(kind)]


@cache
def _parts(kind: Kind) -> list[tuple[str, Callable[[bytes], object], object]]:
    """Each part's name, reader, and value while it is unwritten."""
    shapes = get_type_hints(kind)
    return [
        (
            part.name,
            # Neighbours in a commit often have the same status, and then share one object.
            lru_cache(maxsize=1)(json_reader(shapes[part.name])),
            None if part.default_factory is MISSING else part.default_factory(),
        )
        for part in fields(kind)
    ]


def _plain(text: str) -> str:
    if "\t" in text or "\n" in text or "|" in text:
        raise ValueError(f"{text!r} cannot be part of a key")
    return text
