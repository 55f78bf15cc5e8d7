"""CloudEvents from the store's records. The same commit always gives the same events."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import cache

from covey.bus.feed.writer import Publication
from covey.bus.messaging import subjects
from covey.bus.store.commit import Position
from covey.bus.store.snapshot import Snapshot
from covey.bus.store.wire import Entry, decode_record, parse_revisions
from covey.controllers.relay.cursor import Break, Cursor, Place
from covey.controllers.relay.spelling import Speller
from covey.schemas import Deployment, Metadata, Service, Task
from covey.schemas.api.core import PLURALS
from covey.schemas.api.events import RESET, sequence_of
from covey.schemas.api.served import served_deployment, served_service, served_task
from covey.schemas.base import API_VERSION, adapter, from_json
from covey.schemas.objects.kinds import Kind

KINDS = {kind.__name__.encode(): kind for kind in PLURALS}

_VERBS = {b"c": "created", b"u": "updated", b"d": "deleted"}
_REVISION = re.compile(rb'"revision":\w+')


class Composer:
    def __init__(self, region: str, largest_body: int) -> None:
        self._region = region
        self._largest_body = largest_body
        self._speller = Speller()

    def commit(self, entry: Entry) -> list[Publication]:
        records, time = list(entry.records(KINDS)), _stamp(entry.time)
        return [
            self._change(
                kind,
                record,
                _VERBS[record[0]],
                _sequence(entry.position, count - 1),
                time,
                Cursor(entry.follows, count) if count < len(records) else Cursor(entry.position),
            )
            for count, (kind, record) in enumerate(records, 1)
        ]

    def reset(self, why: Break, snapshot: Snapshot, now: datetime) -> Iterator[Publication]:
        """The announcement, then every object."""
        position, records = snapshot
        time = _stamp(now)

        def place(count: int) -> Place:
            return Break.INTERRUPTED if count < len(records) else Cursor(position)

        data = json.dumps({"reason": why, "message": why.message, "objects": len(records)})
        body = self._envelope(RESET, _sequence(position, 0), time, "", data.encode())
        yield Publication(subjects.event(self._region, "feed", "", "reset"), body, str(place(0)))
        for count, ((kind, _), line) in enumerate(records.items(), 1):
            sequence = _sequence(position, count)
            yield self._change(kind, line.split(b"\t"), "created", sequence, time, place(count))

    def _change(
        self, kind: Kind, record: list[bytes], verb: str, sequence: str, time: str, place: Place
    ) -> Publication:
        key, word = record[2].decode(), kind.__name__.lower()
        type_, about = f"covey.{word}.{verb}", f'"subject":{json.dumps(key)},'
        parts = self._as_served(kind, record)
        body = self._envelope(type_, sequence, time, about, _document(kind, parts))
        if len(body) > self._largest_body:
            identity = replace(from_json(Metadata, parts["metadata"]), labels={})
            data = _document(kind, {"metadata": _json(identity)})
            body = self._envelope(type_, sequence, time, about + '"truncated":true,', data)
        namespace, _, name = key.rpartition("/")
        return Publication(subjects.event(self._region, word, namespace, name), body, str(place))

    def _as_served(self, kind: Kind, record: list[bytes]) -> dict[str, bytes]:
        parts = self._speller.parts(kind, record)
        revision = b'"revision":%d' % max(parse_revisions(record[3]))
        # The first match is the field: only names come before it, and labels after.
        parts["metadata"] = _REVISION.sub(revision, parts["metadata"], 1)
        if kind in (Service, Deployment) or b'"stderr":' in record[-1]:
            obj, _ = decode_record(kind, record, None, ())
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


def _document(kind: Kind, parts: dict[str, bytes]) -> bytes:
    return _outline(kind, *parts) % tuple(parts.values())


@cache
def _outline(kind: Kind, *parts: str) -> bytes:
    blanks = ",".join(f'"{name}":%b' for name in parts)
    return f'{{"apiVersion":"{API_VERSION}","kind":"{kind.__name__}",{blanks}}}'.encode()


def _json(part: object) -> bytes:
    return adapter(type(part)).dump_json(part)


def _sequence(position: Position, index: int) -> str:
    return sequence_of(position.era, position.sequence, index)


def _stamp(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
