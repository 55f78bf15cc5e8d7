"""The addresses, routing rules, routes and neighbours that a node should have. No I/O.

Each is written as the arguments of `ip`, so that what is wanted and what is found compare as text.
"""

from collections.abc import Iterable, Iterator, Mapping
from ipaddress import IPv4Network
from typing import Any

from covey.agent.network.mesh.layout import (
    DETOUR,
    PASS,
    PREFIX,
    VXLAN,
    WIREGUARD,
    Layout,
    Remote,
    detour_mark,
    hardware_address,
    is_in,
    task_link,
)

Found = Mapping[str, Any]
"""One entry of what `ip -json -Numeric` prints."""
Fact = tuple[str, str]
"""The object of `ip`, and its arguments."""

_PROTOCOL = "77"
"""It tells the mesh's routes from others."""
_RULES = range(70, 78)
_TABLES = 7_700_000
_LABEL = f"lo:{PREFIX}"
_ACTIONS = {"6": "blackhole", "7": "unreachable"}
_ORDER = ("address", "rule", "neighbour", "route")


def _route(to: str, table: object = 254, **options: object) -> Fact:
    named = "".join(f" {name} {value}" for name, value in sorted(options.items()) if value)
    onlink = " onlink" if options.get("via") else ""
    return "route", f"{to.removesuffix('/32')} table {table} proto {_PROTOCOL}{named}{onlink}"


def _rule(priority: int, text: str) -> Fact:
    # systemd-networkd deletes the rules of every other protocol.
    return "rule", f"priority {priority} {text} protocol kernel"


def _neighbour(address: str, link: str, hardware: str = "") -> Fact:
    return "neighbour", f"{address} dev {link} lladdr {hardware or hardware_address(address)}"


def node_facts(layout: Layout, remotes: Iterable[Remote]) -> Iterator[Fact]:
    gateway, tasks = layout.gateway, layout.tasks
    yield "address", f"{gateway}/32 dev lo label {_LABEL}"
    # Loose reverse-path filtering is strict on a link that has no address.
    for link in (VXLAN, WIREGUARD) if layout.encrypted else (VXLAN,):
        yield "address", f"{gateway}/32 dev {link}"
    # What has no better route never leaves by the default one.
    for whole in (tasks, layout.services):
        yield _route(f"unreachable {whole}", metric=1000)
    # These lead nowhere, but let a packet get as far as the rules that translate or refuse it.
    for part in (layout.subnet, layout.services):
        yield _route(str(part), dev=VXLAN, src=gateway)
    for remote in remotes:
        tunnel = {"dev": VXLAN, "via": remote.gateway, "mtu": remote.mtu - layout.nesting}
        yield _neighbour(remote.gateway, VXLAN)
        yield _route("default", _TABLES + remote.zone, **tunnel)
        if layout.encrypted:
            # WireGuard takes only a peer's own addresses, so an outside client's needs VXLAN.
            yield _route(remote.subnet, _TABLES, **tunnel)
            yield _route(remote.subnet, dev=WIREGUARD, src=gateway, mtu=remote.mtu)
        else:
            yield _route(remote.subnet, src=gateway, **tunnel)


def rule_facts(
    layout: Layout, remotes: Iterable[Remote], opened: Iterable[str], rules: Iterable[Found]
) -> Iterator[Fact]:
    """These hold when the nftables table is gone. `rules` are all that the node has now."""
    tasks, passed = layout.tasks, f"fwmark {PASS:#x}/{PASS:#x}"
    # A route that is wider than a node's subnet is not the mesh's, and would bypass the tunnel.
    main = f"table 254 suppress_prefixlength {layout.subnet.prefixlen - 1}"
    yield _rule(70, f"not fwmark {DETOUR:#x}/{DETOUR:#x} goto 74")
    yield _rule(71, f"to {layout.subnet} {passed} {main}")
    yield _rule(72, f"fwmark {detour_mark(0):#x} table {_TABLES}")
    for remote in remotes:
        yield _rule(73, f"fwmark {detour_mark(remote.zone):#x} table {_TABLES + remote.zone}")
    # Without the table nothing is marked, so nothing is forwarded to a task.
    yield _rule(74, f"to {tasks} {passed} {main}")
    yield _rule(75, f"to {tasks} iif lo {main}")
    yield _rule(76, f"to {tasks} unreachable")
    transit = [f"iif {link}" for link in opened]
    yield from (_rule(77, f"{each} blackhole") for each in transit)
    # A rule that is added with no priority, as by wg-quick, comes before all others.
    foreign = (rule["priority"] for rule in rules if not _is_our_rule(rule))
    if ahead := [priority for priority in foreign if 0 < priority < _RULES[0]]:
        for each in (f"to {tasks}", f"fwmark {detour_mark(0):#x}/{detour_mark(0):#x}", *transit):
            yield _rule(min(ahead) - 1, f"{each} goto {_RULES[0]}")


def task_facts(layout: Layout, address: str) -> list[Fact]:
    link = task_link(address)
    return [_neighbour(address, link), _route(address, dev=link, src=layout.gateway)]


def found_facts(
    links: Iterable[Found],
    rules: Iterable[Found],
    neighbours: Iterable[Found],
    routes: Iterable[Found],
) -> Iterator[Fact]:
    """Those that are the mesh's."""
    for link in links:
        for held in link.get("addr_info", ()):
            address = f"{held.get('local')}/{held.get('prefixlen')} dev {link['ifname']}"
            if held.get("label") == _LABEL:
                yield "address", f"{address} label {_LABEL}"
            elif link["ifname"] in (VXLAN, WIREGUARD) and held.get("family") == "inet":
                yield "address", address
    for rule in filter(_is_our_rule, rules):
        yield _rule(rule["priority"], " ".join(_rule_words(rule)))
    for each in neighbours:
        if each["dev"].startswith(PREFIX) and "lladdr" in each:
            yield _neighbour(each["dst"], each["dev"], each["lladdr"])
    for route in filter(_is_ours, routes):
        kind = "unreachable " if route.get("type") in ("7", "unreachable") else ""
        yield _route(
            kind + route["dst"],
            route.get("table", 254),
            dev=route.get("dev"),
            via=route.get("gateway"),
            src=route.get("prefsrc"),
            metric=route.get("metric"),
            mtu=next((m["mtu"] for m in route.get("metrics", ()) if "mtu" in m), None),
        )


def _rule_words(rule: Found) -> Iterator[str]:
    if "not" in rule:
        yield "not"
    if "dst" in rule:
        yield f"to {rule['dst']}/{rule.get('dstlen', 32)}"
    if "fwmark" in rule:
        yield f"fwmark {rule['fwmark']}" + (f"/{rule['fwmask']}" if "fwmask" in rule else "")
    yield from (f"{word} {rule[word]}" for word in ("iif", "table", "goto") if word in rule)
    if "suppress_prefixlen" in rule:
        yield f"suppress_prefixlength {rule['suppress_prefixlen']}"
    if action := str(rule.get("action", "")):
        yield _ACTIONS.get(action, action)


def _is_our_rule(rule: Found) -> bool:
    placed = rule["priority"] in _RULES or rule.get("goto") == _RULES[0]
    return placed and rule.get("protocol") in ("2", "kernel")


def _is_ours(route: Found) -> bool:
    return route.get("protocol") == _PROTOCOL


def additions(facts: Iterable[Fact]) -> list[str]:
    ordered = sorted(facts, key=lambda fact: (_ORDER.index(fact[0]), fact[1]))
    return [f"{kind} {'add' if kind == 'rule' else 'replace'} {text}" for kind, text in ordered]


def deletions(facts: Iterable[Fact]) -> list[str]:
    ordered = sorted(facts, key=lambda fact: (_ORDER.index(fact[0]), fact[1]), reverse=True)
    return [f"{kind} delete {text}" for kind, text in ordered]


def overlap(
    ranges: Mapping[str, IPv4Network], routes: Iterable[Found], gateways: Iterable[str]
) -> str | None:
    """What is wrong if a range, given by its setting, is in use. `gateways` are the mesh's own."""
    own = set(gateways)
    for route in routes:
        to, link = route["dst"], route.get("dev", "")
        if _is_ours(route) or link.startswith(PREFIX) or to in own:
            continue
        network = IPv4Network("0.0.0.0/0" if to == "default" else to, strict=False)
        for setting, whole in ranges.items():
            # A VPN replaces the default route with two halves.
            covers = network.prefixlen > 1 and network.overlaps(whole)
            if covers or is_in(route.get("gateway", ""), whole):
                where = f"{to} on {link}" if link else to
                return (
                    f"the range {whole} overlaps the node's route to {where}: "
                    f"set the allocator's {setting} to a free range"
                )
    return None


def is_routed(tasks: IPv4Network, routes: Iterable[Found]) -> bool:
    """Whether the mesh is already using this range."""
    return any(_is_ours(route) and route["dst"] == str(tasks) for route in routes)
