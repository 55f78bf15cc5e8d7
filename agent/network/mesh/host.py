"""Reading the node's links and routes, and changing them and its sysctls."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from ipaddress import IPv4Network
from pathlib import Path

from covey.agent.network.base import NetworkUnavailable
from covey.agent.network.mesh import programs
from covey.agent.network.mesh.layout import PREFIX, VXLAN, is_in
from covey.agent.network.mesh.routes import Fact, Found, found_facts
from covey.schemas.network import number_of

_SHOW = """address show
rule show
neighbour show nud permanent
route show table all
"""
_PLAIN_NAME = re.compile(r"[\w.@-]{1,15}", re.ASCII)


@dataclass(frozen=True, slots=True)
class Host:
    links: dict[str, Found]
    rules: list[Found]
    routes: list[Found]
    facts: set[Fact]
    """The mesh's own."""

    @property
    def owner(self) -> str | None:
        """The agent that made the mesh on this machine."""
        return self.links.get(VXLAN, {}).get("ifalias")

    @property
    def addresses(self) -> dict[str, str]:
        """By each IP address of the node, its link."""
        return {
            held["local"]: name
            for name, link in self.links.items()
            for held in link.get("addr_info", ())
            if "local" in held
        }

    @property
    def gateways(self) -> set[str]:
        return {text.partition("/")[0] for kind, text in self.facts if kind == "address"}

    @property
    def other_links(self) -> list[str]:
        """Those with an address, but for loopback, the mesh's, and any whose name is not plain."""
        names = set(self.addresses.values()) - {"lo"}
        return sorted(n for n in names if _PLAIN_NAME.fullmatch(n) and not n.startswith(PREFIX))

    @property
    def subnet(self) -> str | None:
        """The one that the mesh has been set up for."""
        own = (r["dst"] for r in self.routes if r.get("dev") == VXLAN and "gateway" not in r)
        return next(
            (to for to in own if any(is_in(a, IPv4Network(to)) for a in self.gateways)), None
        )

    def uplink(self, address: str | None) -> tuple[str | None, int]:
        """The IPv4 address on which connections to the node's address arrive, and its link's MTU.

        Behind NAT, they are those of the default route's link.
        """
        addresses = self.addresses
        default = (route.get("dev") for route in self.routes if route["dst"] == "default")
        links = (addresses.get(address or ""), *default)
        link = next((n for n in links if n and n != "lo" and not n.startswith(PREFIX)), None)
        mine = (address or "", *(held for held, on in addresses.items() if on == link))
        usable = (a for a in mine if a in addresses and number_of(a) and not a.startswith("127."))
        return next(usable, None), self.links.get(link or "", {}).get("mtu", 1500)


async def read_host() -> Host:
    printed = await programs.run("ip", "-json", "-Numeric", "-details", "-batch", "-", stdin=_SHOW)
    try:
        links, rules, neighbours, routes = map(json.loads, printed.splitlines())
    except ValueError:
        raise programs.ProgramFailed("ip prints no JSON: install iproute2 5.3 or later") from None
    routes = [route for route in routes if _is_ipv4(route)]
    facts = set(found_facts(links, rules, neighbours, routes))
    return Host({link["ifname"]: link for link in links if "ifname" in link}, rules, routes, facts)


def _is_ipv4(route: Found) -> bool:
    return "pref" not in route and "dst" in route and ":" not in route["dst"]


async def batch(lines: Iterable[str], program: str = "ip", *, check: bool = True) -> None:
    """It goes on after a line that fails."""
    if text := "".join(f"{line}\n" for line in lines):
        await programs.run(program, "-force", "-batch", "-", stdin=text, check=check)


def get_sysctl(name: str) -> str | None:
    """`name` is a path below net/. None if there is no such sysctl, as for a link that has gone."""
    try:
        return Path("/proc/sys/net", name).read_text().strip()
    except FileNotFoundError:
        return None


@cache
def _writable_sysctls() -> Path:
    """A container's own are read-only, so an agent in one uses the node's mount.

    Either shows the network namespace of the thread that opens it.
    """
    own, nodes = Path("/proc/sys/net"), Path("/proc/1/root/proc/sys/net")
    return nodes if os.statvfs(own).f_flag & os.ST_RDONLY and os.path.isdir(nodes) else own


def set_sysctl(name: str, value: str) -> None:
    try:
        if get_sysctl(name) not in (None, value):
            (_writable_sysctls() / name).write_text(value)
    except FileNotFoundError:
        pass
    except OSError as error:
        raise NetworkUnavailable(
            f"cannot write /proc/sys/net/{name} ({error.strerror}): let the agent write there"
        ) from None


def tune_link(name: str) -> None:
    """For a link of the mesh. The reverse-path filter must see the marks that routing sees."""
    set_sysctl(f"ipv4/conf/{name}/forwarding", "1")
    set_sysctl(f"ipv4/conf/{name}/src_valid_mark", "1")
    set_sysctl(f"ipv4/conf/{name}/rp_filter", "2" if name.startswith(f"{PREFIX}-") else "1")
    set_sysctl(f"ipv4/conf/{name}/route_localnet", "0")
    set_sysctl(f"ipv6/conf/{name}/disable_ipv6", "1")
