"""Finding the chains of a host firewall that drop the mesh's traffic."""

import json
import re
from collections.abc import Iterator
from ipaddress import IPv4Network
from typing import Any

from covey.agent.network.mesh import programs
from covey.agent.network.mesh.diagnose_ruleset import Packet, Ruleset
from covey.agent.network.mesh.dns import PORT as DNS_PORT
from covey.agent.network.mesh.layout import PASS, PREFIX, TABLE, VXLAN, WIREGUARD, task_link
from covey.schemas.api.network import FIREWALL_FAULT, Cause, NetworkFinding
from covey.schemas.objects.network import NetworkConfig

_PLAIN_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
_MOST = 4


async def firewall_findings(config: NetworkConfig, subnet: str) -> list[NetworkFinding]:
    """It raises `ProgramFailed`."""
    found: list[NetworkFinding] = []
    tables: dict[tuple[str, str], Ruleset] = {}
    for chain in filter(_may_drop, (e["chain"] for e in await _listed("chains") if "chain" in e)):
        table = chain["family"], chain["table"]
        if table not in tables:
            tables[table] = Ruleset(await _listed("table", *table))
        said: dict[str, str] = {}
        for what, packet in _packets(chain["hook"], config, subnet):
            said.setdefault(tables[table].drops(chain["name"], chain["policy"], packet), what)
        if lost := said.get("yes") or said.get("perhaps"):
            found.append(_finding(chain, lost, certain="yes" in said))
    return found[:_MOST]


async def _listed(*what: str) -> list[dict[str, Any]]:
    try:
        return json.loads(await programs.run("nft", "-j", "list", *what, timeout=2))["nftables"]
    except ValueError:
        raise programs.ProgramFailed("nft listed something that is not JSON") from None


def _may_drop(chain: dict[str, Any]) -> bool:
    """The mesh adds its own rules to the chains of iptables, so those are left out."""
    return (
        chain.get("hook") in ("input", "forward")
        and chain["family"] in ("ip", "inet")
        and chain["table"] != TABLE
        and (chain["family"], chain["name"]) != ("ip", chain["hook"].upper())
        and all(_PLAIN_NAME.fullmatch(chain[key]) for key in ("table", "name"))
    )


def _packets(hook: str, config: NetworkConfig, subnet: str) -> Iterator[tuple[str, Packet]]:
    """Each with what it stands for, as it is once the mesh's table has let it pass."""
    own, far = IPv4Network(subnet), IPv4Network(config.task_range)[-2]
    link, tunnel = task_link(str(own[2])), WIREGUARD if config.encrypted else VXLAN
    new = {"state": "new", "status": "none", "nfproto": "ipv4", "sport": 40_000, "mark": PASS}
    sent = {**new, "iifname": link, "saddr": own[2], "status": "dnat"}
    received = {**new, "iifname": tunnel, "saddr": far}
    if hook == "input":
        yield "tasks' DNS queries", {**sent, "daddr": own[1], "l4proto": "udp", "dport": DNS_PORT}
        ping = {"l4proto": "icmp", "type": "echo-request", "code": 0}
        yield "other nodes' pings", {**received, **ping, "daddr": own[1]}
    else:
        tcp = {"l4proto": "tcp", "dport": 5432}
        yield "traffic between tasks", {**sent, **tcp, "oifname": tunnel, "daddr": far}
        yield "traffic between tasks", {**received, **tcp, "oifname": link, "daddr": own[2]}


def _finding(chain: dict[str, Any], lost: str, *, certain: bool) -> NetworkFinding:
    where = f"{chain['family']} {chain['table']} {chain['name']}"
    marked = f"{PASS:#x}" if chain["hook"] == "input" else f"and {PASS:#x} != 0"
    rule = f"insert rule {where} meta mark {marked} accept"
    cure = f"Run `nft '{rule}'`, and add that rule to the firewall's configuration."
    if chain["table"] == "firewalld":
        cure = (
            f"Run `firewall-cmd --permanent --zone=trusted --add-interface={PREFIX}+`, "
            "then `firewall-cmd --reload`."
        )
    return NetworkFinding(
        cause=Cause.FIREWALL,
        message=f"{FIREWALL_FAULT} `{where}` {'drops' if certain else 'may drop'} {lost}.",
        cure=cure,
        warning=not certain,
    )
