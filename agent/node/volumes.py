"""The volumes on this node's disk. A label beside each says whose it is, or that it was deleted.

The labels outlast the store, which forgets volumes when an older backup is restored.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote

import structlog

from covey.agent.drivers.shared.filling import finish_moves
from covey.agent.tasks.records import usable_uid
from covey.agent.tasks.task_record import TaskRecord
from covey.common.files import replace_file, sync_directory
from covey.schemas.base import from_json, to_json
from covey.schemas.objects.task import Cause, Sharing
from covey.schemas.objects.volume_inventory import HeldVolume, Inventory, VolumeOrders
from covey.schemas.protocol import Assignment

log = structlog.get_logger()

_MOST_REPORTED = 2000
"""For each list, so that an inventory fits in one message."""


class LocalVolumes:
    def __init__(self, directory: Path) -> None:
        self._data = directory / "volumes"
        self._labels = directory / "volume-labels"
        self._deleted = directory / "deleted-volumes"
        self._links = directory / "forgotten-volumes"

    def path(self, uid: str) -> Path:
        return self._data / uid

    def make(self, assignment: Assignment) -> None:
        """Label the task's volumes, and make those on which nothing has run yet."""
        self._make(assignment, _labels_in(assignment))

    def _make(self, assignment: Assignment, labels: Iterable[HeldVolume]) -> None:
        for label in labels:
            self._label(label)
            if self.forgotten(assignment, label.name):
                continue
            if not label.shared:
                self._link(assignment, label.name).unlink(missing_ok=True)
            if not assignment.volumes[label.name].used:
                _make_directory(self._data, 0o711)
                _make_directory(self.path(label.uid), 0o777)

    def forgotten(self, assignment: Assignment, name: str) -> Path | None:
        """Return the slot's data, if an earlier release linked to it and gave it another volume."""
        if assignment.volumes[name].shared:
            return None
        link = self._link(assignment, name)
        data = self.path(link.readlink().name) if link.is_symlink() else None
        return (
            data if data and data.is_dir() and data.name != assignment.volumes[name].uid else None
        )

    def note(self, assignment: Assignment) -> None:
        """Make the volumes now: the store assumes that they exist, even if the task fails."""
        if assignment.wanted and assignment.volumes and not assignment.started_before:
            # A staged task has its shared volumes already, and gets its slot's when it is released.
            labels = (each for each in _labels_in(assignment) if assignment.run or each.shared)
            try:
                self._make(assignment, labels)
            except OSError as error:
                log.warning("cannot record a volume", task=assignment.name, error=str(error))

    def finish_filling(self) -> None:
        try:
            finish_moves(self._data)
        except OSError as error:
            log.warning("cannot finish filling a volume", error=str(error))

    def label_existing(self, records: Iterable[TaskRecord]) -> None:
        """Label what an earlier release made, where a task's record or a link tells its slot."""
        in_use = (_labels_in(r.config.assignment) for r in records if r.config and _meant_to_run(r))
        found = [label for labels in in_use for label in labels] + list(self._linked())
        with suppress(OSError):  # The dispatcher sends the labels that the store knows.
            for label in found:
                if self.path(label.uid).is_dir():
                    self._label(label)

    def follow(self, orders: VolumeOrders) -> None:
        try:
            for uid in filter(usable_uid, orders.mark_deleted):
                _write(self._deleted / uid, b"")
            for label in orders.label:
                if usable_uid(label.uid):
                    self._label(label)
        except OSError as error:
            log.warning("cannot record a volume", error=str(error))

    def inventory(self) -> Inventory:
        deleted = _newest_first(self._deleted)
        present = {uid for uid in _newest_first(self._data) if self.path(uid).is_dir()}
        labels = {uid: self._read(uid) for uid in sorted(present.difference(deleted))}
        held = sorted(filter(None, labels.values()), key=lambda label: -label.epoch)
        return Inventory(
            held=tuple(held[:_MOST_REPORTED]),
            deleted=tuple(deleted[:_MOST_REPORTED]),
            unlabelled=tuple(uid for uid, label in labels.items() if not label)[:_MOST_REPORTED],
        )

    def _label(self, label: HeldVolume) -> None:
        known = self._read(label.uid)
        if known:
            # A global task that was placed earlier does not know that its volume became the home.
            shared = Sharing.HOME if known.shared is Sharing.HOME else label.shared
            label = replace(label, shared=shared, epoch=max(known.epoch, label.epoch))
        if known is None or (known.epoch, known.shared) != (label.epoch, label.shared):
            _write(self._labels / label.uid, to_json(label))

    def _read(self, uid: str) -> HeldVolume | None:
        with suppress(OSError, ValueError):
            return from_json(HeldVolume, (self._labels / uid).read_bytes())
        return None

    def _link(self, assignment: Assignment, name: str) -> Path:
        words = (assignment.namespace, assignment.service, name, assignment.slot or "global")
        return self._links / quote(".".join(map(str, words)), safe="")

    def _linked(self) -> Iterator[HeldVolume]:
        """An earlier release linked to forgotten data from `NAMESPACE.SERVICE.VOLUME.SLOT`."""
        for link in self._links.glob("*"):
            with suppress(OSError, ValueError):
                namespace, service, name, slot = unquote(link.name).split(".")
                yield HeldVolume(
                    uid=link.readlink().name,
                    namespace=namespace,
                    service=service,
                    slot=None if slot == "global" else int(slot),
                    name=name,
                    epoch=link.lstat().st_mtime_ns // 1000,
                )


def _labels_in(assignment: Assignment) -> Iterator[HeldVolume]:
    for name, hold in assignment.volumes.items():
        if usable_uid(hold.uid):
            yield HeldVolume(
                uid=hold.uid,
                namespace=assignment.namespace,
                service="" if hold.shared else assignment.service,
                slot=None if hold.shared else assignment.slot,
                name=name,
                shared=hold.shared,
                epoch=assignment.epoch,
            )


def _meant_to_run(record: TaskRecord) -> bool:
    """Whether the task is still wanted. If it was told to stop, its volume may since be deleted."""
    return record.final.cause is Cause.FENCED if record.final else not record.stop_reason


def _newest_first(directory: Path) -> list[str]:
    with suppress(OSError), os.scandir(directory) as entries:
        usable = [entry for entry in entries if usable_uid(entry.name)]
        usable.sort(key=lambda entry: -entry.stat(follow_symlinks=False).st_mtime_ns)
        return [entry.name for entry in usable]
    return []


def _make_directory(path: Path, mode: int) -> None:
    if not path.is_dir():
        path.mkdir(mode=mode)
        sync_directory(path.parent)


def _write(path: Path, data: bytes) -> None:
    _make_directory(path.parent, 0o700)
    replace_file(path, data, sync=True)
