"""What a backup holds: a header in JSON, then a tab-separated line for each of these.

an object's record, as in the log   c, kind, key, revisions, then each part
an entry of the side hash           p, id, the value in base64
"""

import base64
import gzip
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from pydantic import ValidationError

from covey.bus.cache.view import Change, View
from covey.bus.store.client import FORMAT
from covey.bus.store.commit import Revisions
from covey.bus.store.snapshot import Snapshot
from covey.bus.store.wire import Record, decode_record
from covey.schemas.api.backup import BACKUP_FORMAT, Backup, BackupHeader, BadBackup, checksum
from covey.schemas.base import from_json, to_json
from covey.schemas.errors import quoted
from covey.schemas.objects.kinds import KINDS, PARTS, Kind, Stored

_PRIVATE = b"p"


class SavedObject(NamedTuple):
    obj: Stored
    revisions: Revisions
    parts: list[bytes]
    """As they were stored, with any fields that this build does not know."""


@dataclass(frozen=True, slots=True)
class BackupContents:
    header: BackupHeader
    checksum: str
    records: dict[tuple[Kind, str], SavedObject]
    private: dict[str, bytes]

    def view(self) -> View:
        view = View(KINDS.values())
        for (kind, key), record in self.records.items():
            view.put(kind, key, record.obj)
        return view

    def amend(self, change: Change) -> None:
        """Create or update an object, as the commit after the backup's last would."""
        subject = type(change.obj), change.obj.metadata.key
        names = PARTS[subject[0]]
        absent = None, [0] * len(names), [b""] * len(names)
        old, revisions, parts = self.records.get(subject, absent)
        revisions, parts = list(revisions), list(parts)
        for index, name in enumerate(names):
            if (part := getattr(change.obj, name)) is not getattr(old, name, None):
                revisions[index], parts[index] = self.header.sequence + 1, to_json(part)
        self.records[subject] = SavedObject(change.obj, tuple(revisions), parts)


def pack(snapshot: Snapshot, private: Mapping[bytes, bytes], region: str, now: datetime) -> Backup:
    header = BackupHeader(
        region=region,
        taken_at=now,
        era=snapshot.position.era,
        sequence=snapshot.position.sequence,
        store_format=FORMAT,
        parts={name: PARTS[kind] for name, kind in KINDS.items()},
        counts=dict(Counter(kind.__name__ for kind, _ in snapshot.records)),
    )
    lines = [to_json(header), *snapshot.records.values()]
    lines += (b"\t".join((_PRIVATE, id_, base64.b64encode(v))) for id_, v in private.items())
    data = base64.b64encode(gzip.compress(b"\n".join(lines), compresslevel=3)).decode()
    return Backup(covey_backup=BACKUP_FORMAT, sha256=checksum(data), data=data)


def header_of(backup: Backup) -> BackupHeader:
    return _opened(backup)[0]


def unpack(backup: Backup) -> BackupContents:
    """Every object is parsed, so that one which this build cannot read never reaches a store."""
    header, lines = _opened(backup)
    if header.store_format > FORMAT:
        raise _too_new(f"a store of format {header.store_format}")
    saved = BackupContents(header, backup.sha256, {}, {})
    for number, line in enumerate(lines, start=2):
        try:
            if line.startswith(_PRIVATE + b"\t"):
                _, id_, value = line.split(b"\t")
                saved.private[id_.decode()] = base64.b64decode(value, validate=True)
            else:
                record = Record.parse(line)
                loaded = _load(header, record)
                saved.records[type(loaded.obj), record.key] = loaded
        except (ValueError, LookupError):
            raise BadBackup(f"has a record that cannot be read, on line {number}") from None
    return saved


def _opened(backup: Backup) -> tuple[BackupHeader, Iterator[bytes]]:
    try:
        lines = iter(gzip.decompress(base64.b64decode(backup.data, validate=True)).split(b"\n"))
        return from_json(BackupHeader, next(lines)), lines
    except (ValidationError, ValueError, OSError, EOFError, zlib.error):
        raise BadBackup("is damaged: its data cannot be unpacked") from None


def _load(header: BackupHeader, record: Record) -> SavedObject:
    """The header names each kind's parts, so a build with more of them can still read it."""
    name = record.kind_name
    if (kind := KINDS.get(name)) is None:
        raise _too_new(f"objects of the kind {quoted(name)}")
    names = header.parts[name]
    texts = dict(zip(names, record.parts, strict=True))
    numbers = dict(zip(names, record.revisions, strict=True))
    if unknown := [part for part in names if texts[part] and part not in PARTS[kind]]:
        raise _too_new(f"the part {quoted(unknown[0])} of a {name}")
    parts = [texts.get(part, b"") for part in PARTS[kind]]
    revisions = tuple(numbers.get(part, 0) for part in PARTS[kind])
    return SavedObject(*decode_record(kind, Record.of(kind, record.key, revisions, parts)), parts)


def _too_new(what: str) -> BadBackup:
    return BadBackup(f"holds {what}, which this build of Covey does not know; upgrade Covey")
