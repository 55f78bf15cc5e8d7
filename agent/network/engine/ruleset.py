"""The nftables rules with which a container refuses those that it only calls. No I/O."""

from collections.abc import Iterable, Iterator

from covey.agent.network.engine.snapshot import Network, Snapshot
from covey.agent.network.engine.topology import Party, Segment, Topology

REMOVAL = "add table ip covey\ndelete table ip covey\n"


def ruleset(party: Party, segments: Iterable[Segment], topology: Topology, seen: Snapshot) -> str:
    """For a container on these networks. It is empty if all who can be there may connect.

    It names whole subnets, so it does not change as other containers come and go.
    """
    subnets: set[str] = set()
    exceptions: set[str] = set()
    for segment in segments:
        if (network := seen.networks.get(segment)) and not topology.admits(party, segment):
            subnets.add(str(network.subnet))
            exceptions.add(network.gateway)
            if segment not in topology.segments(party):
                # It once served here, and clients may have kept its address.
                exceptions.update(_accepted(party, network, topology, seen))
    return refusing(sorted(subnets), sorted(exceptions)) if subnets else ""


def refusing(subnets: Iterable[str], exceptions: Iterable[str]) -> str:
    refused = f"ip saddr {{ {', '.join(subnets)} }}"
    return f"""table ip covey {{
  chain input {{
    type filter hook input priority 0; policy accept
    iifname "lo" accept
    ct direction reply accept
    ip saddr {{ {", ".join(exceptions)} }} accept
    {refused} ct state invalid drop
    {refused} reject with tcp reset
    {refused} reject
  }}
}}
"""


def _accepted(party: Party, network: Network, topology: Topology, seen: Snapshot) -> Iterator[str]:
    for each in seen.containers.values():
        if (address := network.addresses.get(each.id)) and topology.accepts(party, each.party):
            yield address
