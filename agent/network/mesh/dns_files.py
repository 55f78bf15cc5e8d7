"""Reads the node's resolv.conf, and words a task's resolv.conf and hosts. No I/O."""

import re
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

from covey.agent.network.names import DOMAIN, LOOPBACK_HOSTS

_DOMAIN = re.compile(r"(?:[A-Za-z0-9_-]{1,63}\.)*[A-Za-z0-9_-]{1,63}")
_OPTION = re.compile(r"[a-z0-9-]+(?::[0-9]{1,3})?")
_LONGEST_SEARCH = 170
"""musl ignores a line of 256 bytes, and the namespace's own domain comes first."""


class NodeResolvers(NamedTuple):
    servers: tuple[str, ...]
    search: tuple[str, ...]
    options: tuple[str, ...]


def parse_resolv_conf(text: str, own_address: str) -> NodeResolvers:
    """It leaves out the mesh's own resolver, which must not forward to itself."""
    servers: list[str] = []
    search: list[str] = []
    options: list[str] = []
    for line in text.splitlines():
        match re.split("[#;]", line)[0].split():
            case ["nameserver", server, *_] if server != own_address:
                with suppress(ValueError):
                    servers.append(str(ip_address(server)))
            case ["search" | "domain", *domains]:
                search = [each.removesuffix(".") for each in domains]
            case ["options", *given]:
                options += filter(_OPTION.fullmatch, given)
            case _:
                pass
    search = [each for each in search if _DOMAIN.fullmatch(each)]
    while len(" ".join(search)) > _LONGEST_SEARCH:
        search.pop()
    # With no server listed, libc asks the node itself.
    return NodeResolvers(tuple(servers or ["127.0.0.1"]), tuple(search), tuple(options))


def resolv_conf(address: str, namespace: str, node: NodeResolvers, *, catch_all: bool) -> str:
    """With `catch_all`, one of the node's search domains answers for any name under it."""
    own = [int(each[6:]) for each in node.options if each.startswith("ndots:")]
    # musl finds `tasks.db` only with ndots:2. But then `example.com` is searched for before it is
    # tried as it stands, and a catch-all domain would take it.
    ndots = max(1 if catch_all else 2, *own[-1:], 1)
    options = (f"ndots:{ndots}", *(each for each in node.options if not each.startswith("ndots")))
    search = " ".join((f"{namespace}.{DOMAIN}", *node.search))
    return f"nameserver {address}\nsearch {search}\noptions {' '.join(options)}\n"


def hosts(address: str | None, *names: str | None) -> str:
    """The task's own names are here, so that they resolve before the table has them."""
    own = " ".join(name for name in names if name and _DOMAIN.fullmatch(name))
    return LOOPBACK_HOSTS + (f"{address} {own}\n" if address and own else "")
