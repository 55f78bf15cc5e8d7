"""A backup file. The API's answer is the whole file, so `curl` can take one too."""

import hashlib
from datetime import datetime

from pydantic import ValidationError

from covey.schemas.base import from_json, model
from covey.schemas.errors import CoveyError

BACKUP_FORMAT = 1


class BadBackup(CoveyError):
    """A backup cannot be used. The message can follow the file's name."""


@model
class BackupFormat:
    """The one field that every format of the file has."""

    covey_backup: int


@model
class Backup(BackupFormat):
    sha256: str
    """Of `data`, as it is written here."""
    data: str
    """The store's contents, in gzip and then base64."""


@model
class BackupHeader:
    region: str
    taken_at: datetime
    era: int
    sequence: int
    store_format: int
    parts: dict[str, tuple[str, ...]]
    """Each kind's parts in the order of its records, so that a later build may add some."""
    counts: dict[str, int]
    """The objects of each kind."""


def checksum(data: str) -> str:
    return hashlib.sha256(data.encode()).hexdigest()


def verified(backup: Backup) -> Backup:
    _check_format(backup)
    if checksum(backup.data) != backup.sha256:
        raise BadBackup("is damaged: its checksum does not match")
    return backup


def parse_backup(text: bytes) -> Backup:
    try:
        _check_format(from_json(BackupFormat, text))
        return verified(from_json(Backup, text))
    except ValidationError:
        if b'"coveyBackup"' in text[:64]:
            raise BadBackup("is cut short or damaged") from None
        raise BadBackup("is not a Covey backup" if text else "is empty") from None


def _check_format(file: BackupFormat) -> None:
    if file.covey_backup < 1:
        raise BadBackup("is damaged: it names no known format")
    if file.covey_backup > BACKUP_FORMAT:
        raise BadBackup(
            f"has format {file.covey_backup}, and this build of Covey knows only format "
            f"{BACKUP_FORMAT} and older; upgrade Covey"
        )
