"""A task's ports and network, as users write them."""

import re
from dataclasses import field
from ipaddress import ip_address
from typing import Annotated, Literal

from covey.schemas.base import model
from covey.schemas.errors import explained, quoted
from covey.schemas.manifest.diff import IN_PLACE, REPLACES
from covey.schemas.manifest.limits import MAX_ALIASES, MAX_ALLOW_FROM, MAX_JOINED_NETWORKS
from covey.schemas.manifest.rules import (
    ONE_OR_MANY,
    FromText,
    PortNumber,
    Rule,
    Scope,
    Unambiguous,
    Violations,
    at_most,
    between,
    cross_check,
)
from covey.schemas.manifest.values import check_address, read_whole_number
from covey.schemas.names import NAME_PATTERN

_LABEL = r"[a-z0-9](?:[a-z0-9_-]*[a-z0-9])?"
_LONGEST_ALIAS = 63
_LONGEST_NETWORK = 128


def _read_publish(text: str) -> int:
    """The advice is for those who write a port as Docker does."""
    found = re.fullmatch(r"(?i)([0-9]+)(?::([0-9]+))?(?:/(tcp|udp))?", text.strip())
    if found and (found[2] or found[3]):
        fields = zip(("publish", "container", "protocol"), found.groups(), strict=True)
        advice = ", ".join(f"{name}: {value.lower()}" for name, value in fields if value)
        raise ValueError(f"{quoted(text)} is not a port's number; write {{{advice}}}")
    if re.fullmatch(r"[0-9]+-[0-9]+", text.strip()):
        raise ValueError(f"{quoted(text)} is a range; declare each port by itself")
    try:
        return read_whole_number(text)
    except ValueError as error:
        raise ValueError(f"{error}; give the port that every node opens, such as 80") from None


def check_alias(text: str) -> str:
    """In lower case. With a second dot, musl would not look it up in the task's namespace."""
    alias = text.lower() if text.isascii() else text
    if len(alias) > _LONGEST_ALIAS or not re.fullmatch(rf"{_LABEL}(?:\.{_LABEL})?", alias):
        advice = (
            f"use up to {_LONGEST_ALIAS} letters, digits, hyphens and underscores, with at most "
            "one dot, and start and end each part with a letter or digit"
        )
    elif alias.rpartition(".")[2] == "localhost":
        advice = "localhost is always the task itself"
    elif alias.startswith("tasks."):
        advice = "tasks.NAME already lists the tasks of the service NAME"
    elif re.fullmatch(r"[0-9.]+", alias):
        advice = "programs would take it for an IP address; add a letter"
    else:
        return alias
    raise ValueError(f"{quoted(text)} is not a valid alias; {explained(text, advice)}")


def _check_client(text: str) -> str:
    entry = text.lower() if text.isascii() else text
    if re.fullmatch(rf"{NAME_PATTERN}(?:/(?:{NAME_PATTERN}|\*))?", entry):
        return entry
    if entry.partition("/")[0] == "*":
        advice = "name each namespace, as in default/*"
    elif re.fullmatch(r"[0-9.]+(/[0-9]+)?", entry):
        advice = "addresses cannot be listed, and a published port is open to all"
    elif dotted := re.fullmatch(r"([a-z0-9-]+)\.([a-z0-9-]+)(?:\.covey)?", entry):
        advice = f"did you mean {quoted(f'{dotted[2]}/{dotted[1]}')}?"
    else:
        advice = "use SERVICE, NAMESPACE/SERVICE or NAMESPACE/*, one to an entry"
    raise ValueError(f"{quoted(text)} names no service or namespace; {explained(text, advice)}")


def _check_network(text: str) -> str:
    """Any name that Docker gives a network. Case matters, as it does there."""
    if len(text) > _LONGEST_NETWORK or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", text):
        advice = (
            f"use up to {_LONGEST_NETWORK} letters, digits and . _ -, starting with a letter or "
            "digit, one name to an entry"
        )
        raise ValueError(f"{quoted(text)} is not a network's name; {explained(text, advice)}")
    return text


_Networks = Annotated[
    tuple[Annotated[str, Rule(_check_network)], ...],
    ONE_OR_MANY,
    at_most(MAX_JOINED_NETWORKS, "networks"),
]
_Aliases = Annotated[tuple[Annotated[str, Rule(check_alias)], ...], at_most(MAX_ALIASES, "aliases")]
_Clients = Annotated[
    tuple[Annotated[str, Rule(_check_client)], ...], at_most(MAX_ALLOW_FROM, "entries")
]


@model
class Port:
    host: Annotated[PortNumber | None, between(1, 65535, "; leave it out to get a free port")] = (
        field(default=None, metadata=REPLACES)
    )
    """A fixed port on the task's own node. Left out, a free one is picked."""
    container: Annotated[PortNumber | None, between(1, 65535)] = field(
        default=None, metadata=REPLACES
    )
    """On a bridge network, where the container listens. By default host, or else publish."""
    protocol: Literal["tcp", "udp"] = field(default="tcp", metadata=REPLACES)
    """Two ports may share a number only if their protocols differ."""
    address: Annotated[str | None, Rule(check_address)] = field(default=None, metadata=REPLACES)
    """On a bridge network, the IP address that the host port is on. By default the node's."""
    publish: Annotated[PortNumber | None, FromText(_read_publish), between(1, 65535)] = field(
        default=None, metadata=IN_PLACE
    )
    """A port of every node that leads to this port of a ready task."""

    @property
    def fixed(self) -> str | None:
        """The fixed host port, as in `80/tcp`."""
        return f"{self.host}/{self.protocol}" if self.host else None

    @property
    def published(self) -> str | None:
        """As in `80/tcp`."""
        return f"{self.publish}/{self.protocol}" if self.publish else None

    def chosen_address(self, *, loopback_only: bool) -> str | None:
        """The port's own address, if it has one. `covey dev` ignores any that is not loopback."""
        if self.address and loopback_only and not ip_address(self.address).is_loopback:
            return None
        return self.address

    def reachable_address(self, node_address: str, *, loopback_only: bool) -> str:
        """Where checks and clients connect. A port on all addresses is reached at the node's."""
        chosen = self.chosen_address(loopback_only=loopback_only)
        return chosen if chosen and not ip_address(chosen).is_unspecified else node_address


@model
class Network:
    mode: Literal["host", "bridge"] | None = field(default=None, metadata=REPLACES)
    """By default bridge for a container, and host for a process."""
    aliases: Annotated[_Aliases, Unambiguous] = field(default=(), metadata=IN_PLACE)
    """More names for the service, in its namespace."""
    allow_from: Annotated[_Clients | None, Unambiguous] = field(default=None, metadata=IN_PLACE)
    """Who may connect: SERVICE, NAMESPACE/SERVICE or NAMESPACE/*. By default, its namespace."""
    join: Annotated[_Networks | None, Unambiguous] = field(default=None, metadata=IN_PLACE)
    """Shared networks. Services and jobs of any namespace that join one reach each other."""

    @property
    def joined(self) -> tuple[str, ...]:
        return tuple(sorted(self.join or ()))

    def allowed(self, namespace: str) -> tuple[str, ...]:
        """Who may connect to a service of that namespace, each with its own namespace. Sorted."""
        entries = ("*",) if self.allow_from is None else self.allow_from
        return tuple(sorted({each if "/" in each else f"{namespace}/{each}" for each in entries}))

    @cross_check
    def _distinct_entries(self, scope: Scope) -> Violations:
        lists = {"aliases": self.aliases, "allowFrom": self.allow_from, "join": self.join}
        for name, entries in lists.items():
            seen: set[str] = set()
            for index, entry in enumerate(entries or ()):
                if entry in seen and scope.valid((name, index)):
                    yield (name, index), f"{quoted(entry)} is listed twice"
                seen.add(entry)
