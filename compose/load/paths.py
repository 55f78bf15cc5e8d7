"""Makes the paths that a file names on this machine absolute."""

import os
import re
from pathlib import Path

from covey.compose.load.defaults import set_default
from covey.compose.load.values import Value

_LOCAL = (
    ("services", "*", "env_file", "*", "path"),
    ("services", "*", "label_file", "*"),
    ("services", "*", "extends", "file"),
    ("services", "*", "develop", "watch", "*", "path"),
    ("secrets", "*", "file"),
    ("configs", "*", "file"),
    ("include", "*", "env_file", "*"),
    ("include", "*", "project_directory"),
)
_LOCAL_OR_REMOTE = (
    ("services", "*", "build", "context"),
    ("services", "*", "build", "additional_contexts", "*"),
    ("include", "*", "path", "*"),
)
REMOTE = re.compile(r"[\w+.-]+://|git@|github\.com/|service:")


def resolve_paths(document: Value, directory: Path, home: str) -> None:
    """In place. A bind also gets `x-written`: its source as it was before."""
    found = [value for pattern in _LOCAL for value in document.find(*pattern)]
    for pattern in _LOCAL_OR_REMOTE:
        found += [value for value in document.find(*pattern) if not REMOTE.match(value.data)]
    for mount in document.find("services", "*", "volumes", "*"):
        for source in mount.find("source") if mount.get("type") == "bind" else ():
            mount.fields["x-written"] = source.derive(source.data)
            found.append(source)
    for volume in document.find("volumes", "*"):
        if volume.get("driver") == "local" and volume.get("driver_opts", "o") == "bind":
            found += volume.find("driver_opts", "device")
    for value in found:
        if value.data.startswith("~"):
            value.data = os.path.normpath(f"{home}/{value.data[1:]}")
        elif value.data and not value.data.startswith("/"):
            value.data = os.path.normpath(directory / value.data)


def set_build_contexts(project: Value, directory: Path) -> None:
    """Only once all files are merged is it known that none gives a context."""
    for build in project.find("services", "*", "build"):
        set_default(build, "context", str(directory))
