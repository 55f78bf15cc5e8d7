"""A private Redis and a private NATS: their configuration, their URLs, and whether they answer.

Each runs with its directory as the working directory, so no path needs quoting in a
configuration file. Passwords are hexadecimal, and appear in that file only.
"""

import json
import socket
from dataclasses import dataclass
from pathlib import Path

from covey.bus.messaging.permissions import authorization_block
from covey.cli.dev.ports import LOOPBACK
from covey.cli.install.env_files import DURABLE_REDIS
from covey.common.files import write_private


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
    control_password: str
    agent_password: str
    subscriber_password: str
    peer_password: str

    @property
    def url(self) -> str:
        """For the control plane."""
        return self._url("control", self.control_password)

    @property
    def agent_url(self) -> str:
        return self._url("agent", self.agent_password)

    @property
    def subscriber_url(self) -> str:
        return self._url("subscriber", self.subscriber_password)

    @property
    def peer_url(self) -> str:
        """For other regions."""
        return self._url("peer", self.peer_password)

    def configure(self) -> list[str]:
        """Write the configuration, and return the command that runs the server."""
        path = self.directory / "nats.conf"
        passwords = {
            "control": self.control_password,
            "agent": self.agent_password,
            "subscriber": self.subscriber_password,
            "peer": self.peer_password,
        }
        settings = f'listen: "{LOOPBACK}:{self.port}"\njetstream {{ store_dir: "." }}\n'
        write_private(path, settings + authorization_block(self.region, passwords))
        return [self.program, "--config", str(path)]

    def answers(self) -> bool:
        login = json.dumps({"user": "control", "pass": self.control_password, "verbose": False})
        return _exchange(self.port, f"CONNECT {login}\r\nPING\r\n", lines=2).endswith(b"PONG\r\n")

    def _url(self, user: str, password: str) -> str:
        return f"nats://{user}:{password}@{LOOPBACK}:{self.port}"


def _exchange(port: int, request: str, lines: int) -> bytes:
    try:
        with socket.create_connection((LOOPBACK, port), timeout=2) as connection:
            connection.sendall(request.encode())
            with connection.makefile("rb") as replies:
                return b"".join(replies.readline() for _ in range(lines))
    except OSError:
        return b""
