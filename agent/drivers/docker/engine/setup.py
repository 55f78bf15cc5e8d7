"""How the Engine is set up, where that changes what a container needs."""

import os
import re
from typing import NamedTuple, Self

from covey.agent.drivers.docker.engine.api import Json
from covey.agent.drivers.shared.files import UserIds


class EngineSetup(NamedTuple):
    rootless: bool = False
    root: UserIds = UserIds()
    """The ids that a container's root has on the node. They differ under `userns-remap`."""
    log_driver: str = "json-file"

    @classmethod
    def of(cls, info: Json) -> Self:
        options: list[str] = info.get("SecurityOptions") or []
        # The Engine tells its mapping only by the name of its directory.
        ids = "name=userns" in options and re.search(r"/(\d+)\.(\d+)$", info["DockerRootDir"])
        return cls(
            rootless="name=rootless" in options,
            root=UserIds(int(ids[1]), int(ids[2])) if ids else UserIds(),
            # Of the Engine's log drivers, these two bound the log and can read it back.
            log_driver="local" if info.get("LoggingDriver") == "local" else "json-file",
        )

    def on_node(self, uid: int) -> int | None:
        """Return the node's uid for a container's, or None if only the Engine knows it."""
        if self.rootless:
            return None if uid else os.geteuid()
        return self.root.uid + uid
