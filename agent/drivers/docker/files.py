"""The Docker driver's part of an agent's directory."""

import json
import os
import secrets
from contextlib import suppress
from pathlib import Path

from covey.common.files import replace_file

OWNER_LABEL, UID_LABEL = "covey.agent", "covey.uid"


class DockerFiles:
    def __init__(self, agent_directory: Path) -> None:
        self.agent_directory = agent_directory.absolute()
        self.root = self.agent_directory / "docker"
        self.records = self.root / "containers"
        self.deadlines = self.root / "deadlines"
        self.signalled = self.root / "signalled"
        self.watchdog = self.root / "watchdog"
        self.watchdog_log = self.root / "watchdog.log"
        self.socket = self.root / "engine"
        self.paused = self.root / "paused"
        self.handed = self.root / "handed"
        self.gates = self.root / "gates"
        self.gate_programs = self.root / "gate-programs"
        self.image_access = self.root / "image-access"
        self.access_noted = self.root / "access-noted"
        self._owner = self.root / "owner"

    def create(self, socket: Path) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.records.mkdir(exist_ok=True)
        self.signalled.mkdir(exist_ok=True)
        if not (self._owner.exists() and self.owner()):
            # The id is synced, since no container could be found again without it.
            replace_file(self._owner, secrets.token_hex(16).encode(), sync=True)
        address = os.fsencode(socket.absolute())
        if not (self.socket.exists() and self.socket.read_bytes() == address):
            replace_file(self.socket, address)

    def share_image_access(self, directory: Path) -> None:
        """Keep one record of private images with the other agents of the same Engine."""
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.agent_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.root.mkdir(mode=0o700, exist_ok=True)
        with suppress(FileExistsError):
            self.image_access.symlink_to(os.path.relpath(directory.resolve(), self.root.resolve()))

    def exit_note(self, uid: str) -> Path:
        return self.signalled / f"{uid}=exit"

    def owner(self) -> str:
        """This directory's random id. Only containers that are labelled with it are its own."""
        return self._owner.read_text()


def owned_by(owner: str, **more: list[str]) -> str:
    """The Engine's filter for one agent's containers."""
    return json.dumps({"label": [f"{OWNER_LABEL}={owner}"], **more})
