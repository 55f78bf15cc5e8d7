"""A private Redis and a private NATS: their configuration, their URLs, and whether they answer.

Each runs with its directory as the working directory, so no path needs quoting in a
configuration file. Passwords are hexadecimal, and appear in that file only.
"""

import json
import socket
from dataclasses import dataclass
from pathlib import Path

from ...bus import subjects
from ...schemas.events import stream_name
from .files import write_private
from .ports import LOOPBACK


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
            "appendonly yes",
            "appendfsync always",
            'save ""',
            "maxmemory-policy noeviction",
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
        """For the control plane, which may do anything."""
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
        prefix = f"covey.{self.region}"
        agent = {"publish": [f"{prefix}.up.*"], "subscribe": [f"{prefix}.down.*"]}
        subscriber = _subscriber_permissions(self.region)
        peer = {
            "publish": [f"{prefix}.peers.>"],
            "subscribe": [f"{prefix}.peer-replies.>"],
        }
        users = [
            {"user": "control", "password": self.control_password},
            {"user": "agent", "password": self.agent_password, "permissions": agent},
            {"user": "subscriber", "password": self.subscriber_password, "permissions": subscriber},
            {"user": "peer", "password": self.peer_password, "permissions": peer},
        ]
        settings = {
            "listen": f"{LOOPBACK}:{self.port}",
            "jetstream": {"store_dir": "."},
            "authorization": {"users": users, "timeout": 10},
        }
        write_private(path, json.dumps(settings, indent=2) + "\n")
        return [self.program, "--config", str(path)]

    def answers(self) -> bool:
        login = json.dumps({"user": "control", "pass": self.control_password, "verbose": False})
        return _exchange(self.port, f"CONNECT {login}\r\nPING\r\n", lines=2).endswith(b"PONG\r\n")

    def _url(self, user: str, password: str) -> str:
        return f"nats://{user}:{password}@{LOOPBACK}:{self.port}"


def _subscriber_permissions(region: str) -> dict[str, list[str]]:
    """Reading the feed and keeping consumers on it, but changing neither it nor its stream."""
    stream = stream_name(region)
    requests = [
        "INFO",
        "STREAM.NAMES",
        *(f"STREAM.{verb}.{stream}" for verb in ("INFO", "MSG.GET")),
        *(f"CONSUMER.{verb}.{stream}" for verb in ("CREATE", "NAMES", "LIST")),
        *(
            f"CONSUMER.{verb}.{stream}.>"
            for verb in ("CREATE", "DURABLE.CREATE", "INFO", "DELETE", "MSG.NEXT")
        ),
    ]
    answers = [f"$JS.ACK.{stream}.>", f"$JS.FC.{stream}.>"]
    return {
        "publish": [*(f"$JS.API.{request}" for request in requests), *answers],
        "subscribe": [subjects.events(region), "_INBOX.>", "deliver.>"],
    }


def _exchange(port: int, request: str, lines: int) -> bytes:
    try:
        with socket.create_connection((LOOPBACK, port), timeout=2) as connection:
            connection.sendall(request.encode())
            with connection.makefile("rb") as replies:
                return b"".join(replies.readline() for _ in range(lines))
    except OSError:
        return b""
