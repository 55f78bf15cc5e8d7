"""CloudEvents from the store's records. The same commit always gives the same events."""

import json
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from covey.bus.feed.writer import Publication
from covey.bus.messaging import subjects
from covey.bus.store.commit import Position
from covey.bus.store.snapshot import Snapshot
from covey.bus.store.wire import Entry, Record, decode_record, document_json, expand_parts
from covey.controllers.relay.cursor import Cursor, ResetReason, ResumePoint
from covey.schemas import Deployment, Metadata, Service, Task, TaskState
from covey.schemas.api.events import RESET, sequence_of
from covey.schemas.api.served import served_deployment, served_service, served_task
from covey.schemas.base import adapter, from_json
from covey.schemas.objects.kinds import RESOURCES, Kind

KINDS = {kind.__name__.encode(): kind for kind in RESOURCES}

_MAX_CACHED_TASKS = 12_000
"""In a burst, about this many tasks are placed before the first of them is reported running."""


class PartCache:
    """Expands records' parts, and reuses a task's from one step of its start to the next.

    A task is forgotten once it has started, so the cache is empty in a steady cluster.
    """

    def __init__(self) -> None:
        self._starting: OrderedDict[str, dict[bytes, bytes]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._starting)

    def expand(self, kind: Kind, record: Record) -> dict[str, bytes]:
        if kind is not Task:
            return expand_parts(kind, record, {})
        key, state = record.key, record.task_state
        parts = expand_parts(kind, record, self._starting.pop(key, {}))
        if record.operation != "deleted" and state and state.step < TaskState.RUNNING.step:
            known = self._starting[key] = dict(zip(record.parts, parts.values(), strict=True))
            known.pop(b"", None)  # What an unwritten part means depends on the part.
            if len(self._starting) > _MAX_CACHED_TASKS:
                self._starting.popitem(last=False)
        return parts


class EventEncoder:
    def __init__(self, region: str, largest_body: int) -> None:
        self._region = region
        self._largest_body = largest_body
        self._parts = PartCache()

    def commit(self, entry: Entry) -> list[Publication]:
        records, time = list(entry.records(KINDS)), _stamp(entry.time)
        return [
            self._change(
                kind,
                record,
                record.operation,
                _sequence(entry.position, count - 1),
                time,
                Cursor(entry.follows, count) if count < len(records) else Cursor(entry.position),
            )
            for count, (kind, record) in enumerate(records, 1)
        ]

    def reset(self, why: ResetReason, snapshot: Snapshot, now: datetime) -> Iterator[Publication]:
        """The announcement, then every object."""
        position, records = snapshot
        time = _stamp(now)

        def place(count: int) -> ResumePoint:
            return ResetReason.INTERRUPTED if count < len(records) else Cursor(position)

        data = json.dumps({"reason": why, "message": why.message, "objects": len(records)})
        body = self._envelope(RESET, _sequence(position, 0), time, "", data.encode())
        yield Publication(subjects.event(self._region, "feed", "", "reset"), body, str(place(0)))
        for count, ((kind, _), line) in enumerate(records.items(), 1):
            sequence = _sequence(position, count)
            yield self._change(kind, Record.parse(line), "created", sequence, time, place(count))

    def _change(
        self, kind: Kind, record: Record, verb: str, sequence: str, time: str, place: ResumePoint
    ) -> Publication:
        key, word = record.key, kind.__name__.lower()
        type_, about = f"covey.{word}.{verb}", f'"subject":{json.dumps(key)},'
        parts = self._as_served(kind, record)
        body = self._envelope(type_, sequence, time, about, document_json(kind, record, parts))
        if len(body) > self._largest_body:
            identity = replace(from_json(Metadata, parts["metadata"]), labels={})
            data = document_json(kind, record, {"metadata": _json(identity)})
            body = self._envelope(type_, sequence, time, about + '"truncated":true,', data)
        namespace, _, name = key.rpartition("/")
        return Publication(subjects.event(self._region, word, namespace, name), body, str(place))

    def _as_served(self, kind: Kind, record: Record) -> dict[str, bytes]:
        parts = self._parts.expand(kind, record)
        if kind in (Service, Deployment) or record.status_may_have("stderr"):
            obj, _ = decode_record(kind, record)
            if isinstance(obj, Service):
                parts["status"] = _json(served_service(obj).status)
            elif isinstance(obj, Deployment):
                parts["status"] = _json(served_deployment(obj, self._region).status)
            elif isinstance(obj, Task):
                parts["status"] = _json(served_task(obj).status)
        return parts

    def _envelope(self, type_: str, sequence: str, time: str, others: str, data: bytes) -> bytes:
        opening = (
            f'{{"specversion":"1.0","id":"{sequence}","source":"/covey/{self._region}",'
            f'"type":"{type_}",{others}"time":"{time}","datacontenttype":"application/json",'
            f'"sequence":"{sequence}","data":'
        )
        return b"%b%b}" % (opening.encode(), data)


def _json(part: object) -> bytes:
    return adapter(type(part)).dump_json(part)


def _sequence(position: Position, index: int) -> str:
    return sequence_of(position.era, position.sequence, index)


def _stamp(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
