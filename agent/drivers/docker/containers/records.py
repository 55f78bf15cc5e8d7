"""What the driver knows of each container, kept on disk from just before its start."""

from collections.abc import Callable
from dataclasses import field, replace
from datetime import datetime
from functools import partial
from typing import Any

import structlog

from covey.agent.drivers.base import Observation
from covey.agent.drivers.docker.files import DockerFiles
from covey.agent.drivers.shared.files import load_state, save_state, state_files
from covey.schemas.base import from_json, model, to_json
from covey.schemas.manifest.models.task import Stop

log = structlog.get_logger()


@model
class ContainerRecord:
    uid: str
    id: str | None = None
    """Set just before the Engine is asked to start the container, which happens only once."""
    boot: str = ""
    stop: Stop = field(default_factory=Stop)
    image_signal: str = "SIGTERM"
    leased: bool = False
    interactive: bool = False
    withheld: tuple[str, ...] = ()
    """The variables that its gate must not have, and that its commands are therefore given."""
    stop_asked_at: datetime | None = None
    seen: Observation = field(default_factory=Observation)

    @property
    def signal(self) -> str:
        return "SIGHUP" if self.interactive else self.stop.signal or self.image_signal


def same_task(uid: str, other: str) -> bool:
    return uid.partition(".")[0] == other.partition(".")[0]


def load_containers(files: DockerFiles) -> dict[str, ContainerRecord]:
    """Return the records by uid. A container with an unreadable one is found by its labels."""
    parse, paths = partial(from_json, ContainerRecord), state_files(files.records)
    return {path.name: record for path in paths if (record := load_state(path, parse))}


class ContainerRecords:
    def __init__(self, files: DockerFiles, changed: Callable[[ContainerRecord], None]) -> None:
        self._files, self._changed = files, changed
        self.all = load_containers(files)

    def put(self, container: ContainerRecord) -> None:
        if container == self.all.get(container.uid):
            return
        self.all[container.uid] = container
        if container.id or container.seen.gone:
            try:
                save_state(self._files.records / container.uid, to_json(container))
            except OSError as error:
                log.warning("cannot record a container", task=container.uid, error=str(error))
        self._changed(container)

    def observed(self, uid: str, seen: Observation) -> None:
        if not self.all[uid].seen.gone:
            self.put(replace(self.all[uid], seen=seen))

    def update(self, uid: str, **changes: Any) -> None:
        self.observed(uid, replace(self.all[uid].seen, **changes))

    def siblings(self, uid: str) -> list[str]:
        """Return the ids of the task's other containers that may be running."""
        others = (each for each in self.all.values() if same_task(each.uid, uid))
        return [each.id for each in others if each.id and each.uid != uid and not each.seen.gone]

    def delete(self, uid: str) -> None:
        self._files.exit_note(uid).unlink(missing_ok=True)
        (self._files.signalled / uid).unlink(missing_ok=True)
        (self._files.records / uid).unlink(missing_ok=True)
        self.all.pop(uid, None)
