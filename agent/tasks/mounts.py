"""What a program is given from the node's disk: secrets and configs as files, and volumes."""

import shutil
from collections.abc import Container, Iterator
from pathlib import Path

from covey.agent.drivers.base import Mount, Unstartable
from covey.agent.node.volumes import LocalVolumes
from covey.agent.tasks.content import Copy, check_copy, copies, write_copy
from covey.agent.tasks.records import usable_uid
from covey.agent.tasks.task_record import ProgramName
from covey.schemas.errors import quoted
from covey.schemas.manifest.models.program import Program
from covey.schemas.manifest.models.volume_use import VolumeUse
from covey.schemas.objects.secrets import SecretValues
from covey.schemas.objects.task import Cause
from covey.schemas.protocol import Assignment


class Mounts:
    def __init__(self, directory: Path) -> None:
        self._private = directory / "private"
        self.volumes = LocalVolumes(directory)

    def planned(
        self, assignment: Assignment, program: Program, name: ProgramName = None
    ) -> list[Mount]:
        """Return the mounts that `make` would. Nothing is made, so a source may not exist yet."""
        volumes = [self._volume(assignment, use) for use in program.volumes]
        return volumes + [copy.mount for copy in self._copies(assignment.uid, program, name)]

    def check(self, assignment: Assignment, program: Program, secrets: SecretValues) -> None:
        """Raise what `make` would because of a secret or a config. Nothing is made."""
        for copy in self._copies(assignment.uid, program, None):
            check_copy(copy, secrets)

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
            for copy in self._copies(assignment.uid, program, name):
                for folder in (self._private, self._private / assignment.uid):
                    folder.mkdir(mode=0o700, exist_ok=True)
                    folder.chmod(0o711)  # A process's user must traverse it.
                write_copy(copy, secrets)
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

    def _copies(self, uid: str, program: Program, name: ProgramName) -> Iterator[Copy]:
        return copies(self._private / uid, program, name)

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
        return Mount(
            source=path,
            target=use.path,
            read_only=use.read_only,
            shared=bool(use.shared),
            sub_path=use.sub_path,
        )
