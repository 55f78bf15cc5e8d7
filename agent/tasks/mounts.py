"""What a program is given from the node's disk: secrets and configs as files, and volumes."""

import shutil
from collections.abc import Container, Iterator
from pathlib import Path
from urllib.parse import quote

from covey.agent.drivers.base import Mount, Unstartable
from covey.agent.node.volumes import LocalVolumes
from covey.agent.tasks.lifecycle import ProgramName
from covey.agent.tasks.records import usable_uid
from covey.common.files import replace_file
from covey.schemas.errors import quoted
from covey.schemas.manifest.models.content_use import ContentUse
from covey.schemas.manifest.models.program import Program
from covey.schemas.manifest.models.volume_use import VolumeUse
from covey.schemas.objects.secrets import SecretValues, config_key, secret_key
from covey.schemas.objects.task import Cause
from covey.schemas.protocol import Assignment

_SECRET_MODE, _CONFIG_MODE = 0o400, 0o444


def secrets_and_configs(program: Program) -> Iterator[tuple[str, ContentUse]]:
    """Yield each secret and config that the program uses, with the key of its value."""
    yield from ((secret_key(use.name), use) for use in program.secrets)
    yield from ((config_key(use.name), use) for use in program.configs)


class Mounts:
    def __init__(self, directory: Path) -> None:
        self._private = directory / "private"
        self.volumes = LocalVolumes(directory)

    def planned(
        self, assignment: Assignment, program: Program, name: ProgramName = None
    ) -> list[Mount]:
        """Return or raise what `make` would. Nothing is made, so a source may not exist yet."""
        volumes = [self._volume(assignment, use) for use in program.volumes]
        return volumes + [mount for mount, _, _ in self._files(assignment.uid, program, name)]

    def make(
        self,
        assignment: Assignment,
        program: Program,
        secrets: SecretValues,
        name: ProgramName = None,
    ) -> list[Mount]:
        """Make whatever is missing. It may be repeated until the program has started."""
        try:
            mounts = self.planned(assignment, program, name)
            self.volumes.make(assignment)
            for mount, key, mode in self._files(assignment.uid, program, name):
                self._make_folder(mount.source.parent, program)
                _write_once(mount.source, secrets[key], mode)
        except OSError as error:
            where = error.filename or self._private
            reason = f"the node cannot write {where}: {error.strerror}"
            raise Unstartable(reason, Cause.NODE) from None
        return mounts

    def remove_files(self, uid: str) -> None:
        shutil.rmtree(self._private / uid, ignore_errors=True)

    def remove_files_except(self, uids: Container[str]) -> None:
        for path in self._private.glob("*"):
            if path.name not in uids:
                self.remove_files(path.name)

    def _files(
        self, uid: str, program: Program, name: ProgramName
    ) -> Iterator[tuple[Mount, str, int]]:
        """Yield each file's mount, key and mode. Programs differ in user, so none shares a copy."""
        folder = self._private / uid / (f"{program.driver}.{name}" if name else program.driver)
        for key, use in secrets_and_configs(program):
            if use.file:
                usual = _SECRET_MODE if key == secret_key(use.name) else _CONFIG_MODE
                mode = usual if use.mode is None else use.mode
                source = folder / f"{quote(key, safe='')}.{mode:o}"
                yield Mount(source=source, target=use.file, read_only=True), key, mode

    def _make_folder(self, folder: Path, program: Program) -> None:
        """A process's user must traverse the folder. A container's need not, and may be anyone."""
        for each in (self._private, folder.parent, folder):
            each.mkdir(mode=0o700, exist_ok=True)
            each.chmod(0o700 if program.image and each is folder else 0o711)

    def _volume(self, assignment: Assignment, use: VolumeUse) -> Mount:
        if use.host:
            if not Path(use.host).exists():
                raise Unstartable(f"the host path {quoted(use.host)} does not exist on this node")
            return Mount(source=Path(use.host), target=use.path, read_only=use.read_only, own=False)
        name, hold = quoted(use.name or ""), assignment.volumes.get(use.name or "")
        if hold is None or not usable_uid(hold.uid):
            raise Unstartable(f"it was placed without its volume {name}", Cause.VOLUME)
        path = self.volumes.path(hold.uid)
        if other := self.volumes.forgotten(assignment, use.name or ""):
            raise Unstartable(
                f"volume {name} has earlier data in {other}; move that directory to {path} to "
                "use it, or elsewhere to go without",
                Cause.VOLUME,
            )
        if hold.used and not path.is_dir():
            raise Unstartable(
                f"the data of volume {name} is missing from {path}; restore it, or make that "
                "directory to start empty",
                Cause.VOLUME,
            )
        return Mount(source=path, target=use.path, read_only=use.read_only)


def _write_once(path: Path, value: bytes, mode: int) -> None:
    if not path.exists():
        replace_file(path, value, mode=mode)
