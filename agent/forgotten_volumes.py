"""Volumes that the store may have forgotten, as it does when an older backup is restored.

The sign is a running task that drops out of the node's set without having been told to stop.
"""

from pathlib import Path
from urllib.parse import quote

import structlog

from ..schemas.protocol import Assignment
from .records import usable_uid

log = structlog.get_logger()


class ForgottenVolumes:
    """Each is a link to its data, named after its slot, so that an operator can find it too."""

    def __init__(self, directory: Path) -> None:
        self._links, self._volumes = directory / "forgotten-volumes", directory / "volumes"

    def note(self, assignment: Assignment) -> None:
        for name, hold in assignment.volumes.items():
            link, data = self._link(assignment, name), self._volumes / hold.uid
            if not (usable_uid(hold.uid) and data.is_dir()):
                continue
            log.warning("the store does not know a volume's task", volume=link.name, data=str(data))
            try:
                self._links.mkdir(mode=0o700, exist_ok=True)
                link.unlink(missing_ok=True)
                link.symlink_to(Path("..", self._volumes.name, hold.uid))
            except OSError as error:
                log.warning("cannot note a forgotten volume", volume=link.name, error=str(error))

    def other_data(self, assignment: Assignment, name: str) -> Path | None:
        """The slot's forgotten directory, if it is still there and is not the one assigned."""
        link = self._link(assignment, name)
        if not link.is_symlink():
            return None
        data = self._volumes / link.readlink().name
        if data.name != assignment.volumes[name].uid and data.is_dir():
            return data
        return None

    def _link(self, assignment: Assignment, name: str) -> Path:
        words = (assignment.namespace, assignment.service, name, assignment.slot or "global")
        return self._links / quote(".".join(map(str, words)), safe="")
