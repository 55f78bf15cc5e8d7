"""The tasks' records and directories on disk."""

import asyncio
import os
import re
import shutil
import stat
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from covey.agent.drivers.shared.files import load_state, save_state, state_files
from covey.agent.tasks.ledger import Ledger
from covey.agent.tasks.task_record import TaskRecord
from covey.schemas.base import from_json, to_json

_FILE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}")


def usable_uid(uid: str) -> bool:
    return bool(_FILE_NAME.fullmatch(uid))


class TaskRecords:
    """Writes survive any kill, but only the ledger is synced: a power cut ends the tasks."""

    def __init__(self, directory: Path) -> None:
        self.task_directories = directory / "tasks"
        self._records = directory / "records"
        self.ledger = Ledger(directory)

    def load(self) -> list[TaskRecord]:
        """Return every record. An unreadable one comes back with nothing but its uid."""
        self._records.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.task_directories.mkdir(exist_ok=True)
        self.ledger.load()
        return [_read(path) for path in state_files(self._records)]

    def save(self, record: TaskRecord) -> None:
        save_state(self._records / record.uid, to_json(record))

    async def free(self, uids: Collection[str]) -> None:
        """Delete these tasks' directories and records."""
        # The directories go first, since the disk may be too full for the ledger.
        await asyncio.to_thread(self._delete_directories, uids)
        await self.ledger.store_receipts()
        await asyncio.to_thread(self._delete_records, uids)

    def _delete_directories(self, uids: Collection[str]) -> None:
        for uid in uids:
            _delete_tree(self.task_directories / uid)

    def _delete_records(self, uids: Collection[str]) -> None:
        self.ledger.add(uids)
        for uid in uids:
            (self._records / uid).unlink(missing_ok=True)


def _read(path: Path) -> TaskRecord:
    return load_state(path, partial(from_json, TaskRecord)) or TaskRecord(uid=path.name)


def _delete_tree(root: Path) -> None:
    """Delete what can be deleted, read-only directories included, and follow no link."""
    if root.is_symlink() or root.is_file():
        root.unlink()
    shutil.rmtree(root, ignore_errors=True)
    if not root.exists():
        return
    _make_writable(root)
    for parent, names, _ in os.walk(root):
        for name in names:
            _make_writable(Path(parent, name))
    shutil.rmtree(root, ignore_errors=True)


def _make_writable(directory: Path) -> None:
    if not directory.is_symlink():
        with suppress(OSError):
            directory.chmod(stat.S_IRWXU)
