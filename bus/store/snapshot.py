"""The store's objects as they were at one position, read without stopping its writers."""

from collections.abc import Mapping
from typing import NamedTuple

from covey.bus.backend import Backend
from covey.bus.store.commit import Position
from covey.bus.store.wire import Record
from covey.schemas.objects.kinds import Kind


class Snapshot(NamedTuple):
    position: Position
    records: dict[tuple[Kind, str], bytes]


async def take_snapshot(backend: Backend, kinds: Mapping[bytes, Kind]) -> Snapshot | None:
    """Scan, then replay what was committed meanwhile. None if the log no longer has that."""
    position = (await backend.read_log(None)).head
    records: dict[tuple[Kind, str], bytes] = {}
    for kind in kinds.values():
        for line in await backend.scan(kind):
            records[kind, Record.parse(line).key] = line
    target = None
    while target is None or position < target:
        head, entries = await backend.read_log(position)
        target = target or head
        if head.era != position.era or (not entries and head != position):
            return None
        for entry in entries:
            if entry.follows != position:
                return None
            position = entry.position
            for kind, record in entry.records(kinds):
                if record.operation == "deleted":
                    records.pop((kind, record.key), None)
                else:
                    records[kind, record.key] = bytes(record)
    return Snapshot(position, records)
