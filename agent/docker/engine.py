"""The Docker Engine's API, over its unix socket."""

import os
from pathlib import Path


def find_socket() -> Path | None:
    """Where the Engine listens: by DOCKER_HOST if that is set, else in the usual places."""
    if host := os.environ.get("DOCKER_HOST"):
        places = [Path(host.removeprefix("unix://"))] if host.startswith("unix://") else []
    else:
        runtime = os.environ.get("XDG_RUNTIME_DIR", "/run")
        desktop = Path(os.path.expanduser("~/.docker/run/docker.sock"))  # noqa: PTH111
        places = [Path("/var/run/docker.sock"), Path(runtime, "docker.sock"), desktop]
    return next((place for place in places if os.access(place, os.R_OK | os.W_OK)), None)
