"""What `covey init` remembers of a control plane: where its servers are, and its credentials."""

import ipaddress
import re
import secrets
from typing import Literal, NamedTuple, Self, get_args

from pydantic import BaseModel

from covey.schemas.errors import quoted

Rotatable = Literal["admin", "redis", "control", "agent", "subscriber", "peer"]
Server = Literal["redis", "nats", "api"]

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
PORTS: dict[Server, int] = {"redis": 6379, "nats": 4222, "api": 7700}
_CREDENTIALS = (*get_args(Rotatable), "seed", "secrets")
_LABEL = r"[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?"


def check_host(text: str) -> str:
    try:
        return str(ipaddress.ip_address(text))
    except ValueError:
        if len(text) > 253 or not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", text.lower()):
            raise ValueError(f"{quoted(text)} is not a host name or an IP address") from None
        return text.lower()


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, default_port: int) -> Self:
        """HOST, HOST:PORT or [IPV6]:PORT."""
        match = re.fullmatch(r"\[(.+)\](?::([0-9]{1,5}))?|([^:]+):([0-9]{1,5})", text)
        host, port = (match[1] or match[3], match[2] or match[4]) if match else (text, None)
        if port and not 0 < int(port) < 2**16:
            raise ValueError(f"{port} is not a port")
        return cls(check_host(host), int(port or default_port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def listening(self) -> "Address":
        """A server that is reached on loopback listens nowhere else."""
        if self.host in LOOPBACK_NAMES:
            return self._replace(host="::1" if self.host == "::1" else "127.0.0.1")
        return self._replace(host="::" if ":" in self.host else "0.0.0.0")


class InstallState(BaseModel):
    region: str = "local"
    hosts: list[str] = []
    addresses: dict[Server, Address] = {}
    credentials: dict[str, str] = {}
    written: dict[str, str] = {}
    """The digest of each file as it was last generated, to detect edits."""

    def address(self, server: Server) -> Address:
        first = self.hosts[0] if self.hosts else LOOPBACK_NAMES[0]
        return self.addresses.get(server) or Address(first, PORTS[server])

    def names(self, server: Server) -> set[str]:
        return {*LOOPBACK_NAMES, *self.hosts, self.address(server).host}

    def fill_credentials(self) -> None:
        self.credentials = {name: secrets.token_hex(32) for name in _CREDENTIALS} | self.credentials
