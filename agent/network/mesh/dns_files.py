"""Reads the node's resolv.conf, and words a task's resolv.conf and hosts. No I/O."""

import re
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

from covey.agent.network.base import Lookups
from covey.agent.network.names import DOMAIN, LOOPBACK_HOSTS
from covey.schemas.manifest.models.resolver import DOMAIN_NAME, RESOLVER_OPTION

_LONGEST_LINE = 255
"""musl ignores a longer line."""
_NO_LOOKUPS = Lookups()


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
                options += filter(RESOLVER_OPTION.fullmatch, given)
            case _:
                pass
    search = [each for each in search if DOMAIN_NAME.fullmatch(each)]
    # With no server listed, libc asks the node itself.
    return NodeResolvers(tuple(servers or ["127.0.0.1"]), tuple(search), tuple(options))


def resolv_conf(
    address: str,
    namespace: str,
    node: NodeResolvers,
    *,
    catch_all: bool,
    shared: str | None = None,
    own: Lookups = _NO_LOOKUPS,
) -> str:
    """With `catch_all`, one of the node's search domains answers for any name under it.

    `shared` is the domain of the task's shared networks.
    """
    search = [each for each in own.search or node.search if each != "."]
    if not own.servers:  # A task's own servers do not know these domains.
        search[:0] = filter(None, (f"{namespace}.{DOMAIN}", shared))
    while len(" ".join(search)) > _LONGEST_LINE - len("search \n"):
        search.pop()
    options = own.options or node.options
    if not own.sets_resolver:  # Otherwise its hosts file has the names.
        given = [int(each[6:]) for each in options if each.startswith("ndots:")]
        # musl finds `tasks.db` only with ndots:2. But then `example.com` is searched for before it
        # is tried as it stands, and a catch-all domain would take it.
        ndots = max(1 if catch_all else 2, *given[-1:], 1)
        options = (f"ndots:{ndots}", *(each for each in options if not each.startswith("ndots")))
    lines = [f"nameserver {each}" for each in own.servers or [address]]
    lines += [f"search {' '.join(search)}"] if search else []
    lines += [f"options {' '.join(options)}"] if options else []
    return "".join(f"{line}\n" for line in lines)


def hosts(
    address: str | None, *names: str | None, extra: str = "", first: str = LOOPBACK_HOSTS
) -> str:
    """The task's own names are here, so that they resolve before the table has them."""
    own = " ".join(name for name in names if name and DOMAIN_NAME.fullmatch(name))
    return first + extra + (f"{address} {own}\n" if address and own else "")
