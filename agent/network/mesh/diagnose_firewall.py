"""Finding the chains of a host firewall that drop the mesh's traffic."""

import json
import re
from collections.abc import Iterator
from ipaddress import IPv4Network
from typing import Any

from covey.agent.network.mesh import programs
from covey.agent.network.mesh.diagnose_ruleset import Packet, Ruleset
from covey.schemas.api.network import FIREWALL_FAULT, Cause, NetworkFinding
from covey.schemas.objects.network import NetworkConfig

_TABLE, _LINKS, _TASK_LINK, _TUNNEL = "covey", "covey*", "coveyt0ac80102", "covey-wg"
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
        packets = _packets(chain["hook"], config, subnet)
        said = {tables[table].drops(chain["name"], chain["policy"], each) for each in packets}
        if said != {"no"}:
            found.append(_finding(chain, certain="yes" in said))
    return list(dict.fromkeys(found))[:_MOST]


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
        and chain["table"] != _TABLE
        and (chain["family"], chain["name"]) != ("ip", chain["hook"].upper())
        and all(_PLAIN_NAME.fullmatch(chain[key]) for key in ("table", "name"))
    )


def _packets(hook: str, config: NetworkConfig, subnet: str) -> Iterator[Packet]:
    own, far = IPv4Network(subnet), IPv4Network(config.task_range)[-2]
    new = {"state": "new", "status": "none", "nfproto": "ipv4", "sport": 40_000, "mark": 0}
    sent = {**new, "iifname": _TASK_LINK, "saddr": own[2]}
    if hook == "input":
        yield {**sent, "daddr": own[1], "l4proto": "udp", "dport": 53}
        return
    tcp = {"l4proto": "tcp", "dport": 5432}
    yield {**sent, **tcp, "oifname": _TUNNEL, "daddr": far}
    yield {**new, **tcp, "iifname": _TUNNEL, "oifname": _TASK_LINK, "saddr": far, "daddr": own[2]}


def _finding(chain: dict[str, Any], *, certain: bool) -> NetworkFinding:
    where = f"{chain['family']} {chain['table']} {chain['name']}"
    forward = chain["hook"] == "forward"
    lost = "traffic between tasks" if forward else "tasks' DNS queries"
    matches = (
        [f'iifname "{_LINKS}"', f'oifname "{_LINKS}"']
        if forward
        else [f'iifname "{_LINKS}" meta l4proto {{ tcp, udp }} th dport 53']
    )
    rules = "; ".join(f"insert rule {where} {match} accept" for match in matches)
    cure = f"Run `nft '{rules}'`, and add the same to the firewall's configuration."
    if chain["table"] == "firewalld":
        cure = (
            "Run `firewall-cmd --permanent --zone=trusted --add-interface=covey+`, "
            "then `firewall-cmd --reload`."
        )
    return NetworkFinding(
        cause=Cause.FIREWALL,
        message=f"{FIREWALL_FAULT} `{where}` {'drops' if certain else 'may drop'} {lost}.",
        cure=cure,
        warning=not certain,
    )
