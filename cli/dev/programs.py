"""Finding the servers on this machine, and saying how to install one that is missing."""

import os
import platform
import shutil
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from covey.schemas import CoveyError

# Debian puts nats-server in /usr/sbin, which is not on an ordinary user's PATH.
USUAL_PLACES = ("/usr/sbin", "/usr/local/sbin", "/usr/local/bin", "/opt/homebrew/bin")

_INSTALLERS = {
    "debian": "sudo apt-get install",
    "fedora": "sudo dnf install",
    "arch": "sudo pacman -S",
    "alpine": "sudo apk add",
    "macos": "brew install",
}
_ANY_SYSTEM = "conda install -c conda-forge"


class Program(NamedTuple):
    executables: tuple[str, ...]
    """In order of preference. The first is also the package's usual name."""
    packages: dict[str, str]
    """The package's name on the systems where it is another."""


REDIS = Program(
    ("redis-server", "valkey-server"),
    {"fedora": "valkey", "arch": "valkey", "alpine": "redis", "macos": "redis"},
)
NATS = Program(("nats-server",), {})


def find_programs(*programs: Program) -> list[str]:
    """The path of each program. One error names all that are missing."""
    paths = [_locate(program) for program in programs]
    missing = [program for program, path in zip(programs, paths, strict=True) if not path]
    if missing:
        names = " and ".join(program.executables[0] for program in missing)
        command = install_command(missing, _system_families())
        raise CoveyError(f"cannot find {names}. To install:\n  {command}")
    return [path for path in paths if path]


def install_command(programs: Sequence[Program], families: Sequence[str]) -> str:
    family = next((family for family in families if family in _INSTALLERS), "")
    packages = [program.packages.get(family, program.executables[0]) for program in programs]
    return " ".join([_INSTALLERS.get(family, _ANY_SYSTEM), *packages])


def _locate(program: Program) -> str | None:
    places = os.pathsep.join([*os.get_exec_path(), *USUAL_PLACES])
    for executable in program.executables:
        if path := shutil.which(executable, path=places):
            return os.path.abspath(path)
    return None


def _system_families() -> list[str]:
    if platform.system() == "Darwin":
        return ["macos"]
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        return [release["ID"], *release.get("ID_LIKE", "").split()]
    return []
