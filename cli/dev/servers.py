"""A private Redis and a private NATS: finding the programs, configuring them and probing them.

Each runs with its directory as the working directory, so no path needs quoting in a
configuration file. Passwords are hexadecimal, and appear in that file only.
"""

import json
import os
import platform
import shutil
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from covey.bus.messaging.permissions import authorization_block
from covey.cli.dev.ports import LOOPBACK
from covey.cli.install.config_files import DURABLE_REDIS
from covey.common.files import write_private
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


@dataclass(frozen=True)
class RedisServer:
    program: str
    directory: Path
    port: int
    password: str

    @property
    def url(self) -> str:
        return f"redis://:{self.password}@{LOOPBACK}:{self.port}"

    def configure(self) -> list[str]:
        """Write the configuration, and return the command that runs the server."""
        path = self.directory / "redis.conf"
        settings = [
            f"bind {LOOPBACK}",
            f"port {self.port}",
            f"requirepass {self.password}",
            *DURABLE_REDIS,
        ]
        write_private(path, "\n".join(settings) + "\n")
        return [self.program, str(path)]

    def answers(self) -> bool:
        """False also while it loads its data."""
        request = f"AUTH {self.password}\r\nPING\r\n"
        return _exchange(self.port, request, lines=2).endswith(b"+PONG\r\n")


@dataclass(frozen=True)
class NatsServer:
    program: str
    directory: Path
    port: int
    region: str
    passwords: Mapping[str, str]
    """By user."""

    @property
    def url(self) -> str:
        """For the control plane."""
        return self.url_for("control")

    def url_for(self, user: str) -> str:
        return f"nats://{user}:{self.passwords[user]}@{LOOPBACK}:{self.port}"

    def configure(self) -> list[str]:
        """Write the configuration, and return the command that runs the server."""
        path = self.directory / "nats.conf"
        settings = f'listen: "{LOOPBACK}:{self.port}"\njetstream {{ store_dir: "." }}\n'
        write_private(path, settings + authorization_block(self.region, self.passwords))
        return [self.program, "--config", str(path)]

    def answers(self) -> bool:
        login = json.dumps({"user": "control", "pass": self.passwords["control"], "verbose": False})
        return _exchange(self.port, f"CONNECT {login}\r\nPING\r\n", lines=2).endswith(b"PONG\r\n")


def _exchange(port: int, request: str, lines: int) -> bytes:
    try:
        with socket.create_connection((LOOPBACK, port), timeout=2) as connection:
            connection.sendall(request.encode())
            with connection.makefile("rb") as replies:
                return b"".join(replies.readline() for _ in range(lines))
    except OSError:
        return b""
