"""Which namespaces may run an image that was pulled with a login. The Engine allows them all.

Each fact is an empty file, so agents that share an Engine can share the directory too.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from covey.agent.drivers.docker.engine.api import Json
from covey.agent.drivers.docker.images.references import digests, repository
from covey.common.files import sync_directory


class ImageAccess:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def restrict(self, name: str) -> None:
        """Make a repository, or an image's id, private."""
        if not (marker := self._marker("private", name)).exists():
            self._directory.mkdir(exist_ok=True)
            marker.touch()
            sync_directory(self._directory)

    def grant(self, namespace: str, found: Json) -> None:
        # On a full disk the registry is asked again next time.
        with suppress(OSError):
            self._directory.mkdir(exist_ok=True)
            self._marker("granted", namespace, found["Id"]).touch()

    def allows(self, namespace: str, found: Json) -> bool:
        names = [found["Id"], *map(repository, digests(found))]
        private = any(self._marker("private", name).exists() for name in names)
        return not private or self._marker("granted", namespace, found["Id"]).exists()

    def _marker(self, kind: str, *words: str) -> Path:
        return self._directory / f"{kind}-{hashlib.sha256(' '.join(words).encode()).hexdigest()}"
