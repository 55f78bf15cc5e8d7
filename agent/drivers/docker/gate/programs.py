"""The node's own `flock` and `env`, copied with their libraries so that they run in any image."""

import re
import shutil
import socket
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from covey.agent.drivers.docker.engine.api import Json
from covey.agent.drivers.docker.files import DockerFiles
from covey.agent.network.base import NetworkUnavailable
from covey.agent.network.mesh.programs import find
from covey.common.files import replace_file

LOADER, FLOCK, ENV = "loader", "covey-gate", "env"
"""`flock` has another name, which tells its messages from those of an image's own."""

_LIBRARY = re.compile(r"^\s*(?:(\S+) => )?(/\S+) \(0x", re.MULTILINE)
_IMAGES_PRELOADS = b"/etc/ld.so.preload", b"/covey/no-preloads"
"""No option keeps the loader from reading that file, so its copy gets a path of the same length."""


def command(folder: str, program: str) -> tuple[str, ...]:
    """The words that run one of the programs, whatever libraries the image has or names."""
    return f"{folder}/{LOADER}", "--library-path", folder, f"{folder}/{program}"


def with_libraries(paths: Mapping[str, str]) -> dict[str, str]:
    """The programs' paths, and those of all that they load, by the names that `command` expects."""
    found = _LIBRARY.findall(_run(find("ldd"), *paths.values()).stdout)
    return {**paths, **{LOADER if "/" in (name or "/") else name: path for name, path in found}}


def install(agent_directory: Path) -> None:
    """Copy the programs, and try them. It blocks, and raises `NetworkUnavailable`."""
    files = DockerFiles(agent_directory)
    folder = files.gate_programs
    try:
        sources = with_libraries({FLOCK: find("flock"), ENV: find("env")})
        files.root.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(exist_ok=True)
        for name, path in sources.items():
            content, copy = Path(path).read_bytes(), folder / name
            if name == LOADER:
                content = content.replace(*_IMAGES_PRELOADS)
            if not (copy.exists() and copy.read_bytes() == content):
                replace_file(copy, content, mode=0o755)
        words = *command(str(folder), FLOCK), "-F", "-s", str(folder), *command(str(folder), ENV)
        problem = " ".join(_run(*words).stderr.split())[:200]
    except PermissionError:
        problem = "permission is denied; give the agent a --dir that is not mounted noexec"
    except (OSError, subprocess.SubprocessError) as error:
        problem = str(error)
    if problem:
        shutil.rmtree(folder, ignore_errors=True)
        raise NetworkUnavailable(
            f"containers need util-linux's flock, and its copy in {folder} does not run: {problem}"
        )


def check_engine(path: Path, info: Json) -> None:
    """Raises `NetworkUnavailable` unless the Engine is root's, and its processes are visible."""
    if "name=rootless" in (info.get("SecurityOptions") or ()):
        raise NetworkUnavailable("the Docker Engine is rootless; use one that runs as root")
    check_not_desktop(info)
    with suppress(OSError), socket.socket(socket.AF_UNIX) as peer:
        peer.settimeout(1)
        peer.connect(str(path))
        # The first of a peer's credentials is its pid, which is 0 if it is hidden from us.
        if not peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED):
            raise NetworkUnavailable(
                "the agent cannot see the Docker Engine's processes; run it in the host's PID "
                "namespace"
            )


def check_not_desktop(info: Json) -> None:
    if "Docker Desktop" in info.get("OperatingSystem", ""):
        raise NetworkUnavailable(
            "Docker Desktop runs containers in a virtual machine; use a Docker Engine on Linux"
        )


def _run(*words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(words, capture_output=True, text=True, env={}, timeout=30, check=False)
