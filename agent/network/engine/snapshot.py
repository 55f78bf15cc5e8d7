"""What the Engine says of a cluster's networks and of the containers on them. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from ipaddress import IPv4Network
from typing import NamedTuple, Self

from covey.agent.drivers.docker.engine.api import Json
from covey.agent.drivers.docker.files import UID_LABEL
from covey.agent.network.engine.topology import Party, Segment
from covey.schemas.network import member_key

SCOPE_LABEL, SEGMENT_LABEL, BLOCK_LABEL = "covey.cluster", "covey.members", "covey.block"
FIRST_SLOT = "1"


class Container(NamedTuple):
    id: str
    party: Party
    slot: str
    running: bool
    """Otherwise it is about to start."""
    run: str | None = None
    """The name of its run, if it has one. It then only connects as its party's service."""


@dataclass(frozen=True, slots=True)
class Network:
    id: str
    name: str
    subnet: IPv4Network
    addresses: dict[str, str] = field(default_factory=dict[str, str])
    """By container id. One that has not started has only claimed its address, or has none yet."""

    @property
    def gateway(self) -> str:
        return str(self.subnet[1])


@dataclass(frozen=True, slots=True)
class Snapshot:
    networks: dict[Segment, Network] = field(default_factory=dict[Segment, Network])
    containers: dict[str, Container] = field(default_factory=dict[str, Container])
    """By member key, each task's main container, or before that its current init step's."""

    @classmethod
    def of(cls, scope: str, networks: Iterable[Json], containers: Iterable[Json]) -> Self:
        snapshot = cls()
        for found in networks:
            if labels_of(found).get(SCOPE_LABEL) == scope:
                segment = frozenset(labels_of(found)[SEGMENT_LABEL].split(","))
                snapshot.networks[segment] = Network(
                    found["Id"], found["Name"], subnets_of(found)[0]
                )
        by_name = {network.name: network for network in snapshot.networks.values()}
        for found in containers:
            endpoints: Json = found["NetworkSettings"]["Networks"] or {}
            for name in endpoints.keys() & by_name.keys():
                claim: Json = endpoints[name].get("IPAMConfig") or {}
                address = endpoints[name].get("IPAddress") or claim.get("IPv4Address", "")
                by_name[name].addresses[found["Id"]] = address
            labels = labels_of(found)
            # The uid of an init step or a sidecar is its task's, a dot and its name. Of the two,
            # only an init step joins networks itself.
            uid, _, program = labels.get(UID_LABEL, "").partition(".")
            if uid and (not program or endpoints.keys() & by_name.keys()):
                namespace, service = labels.get("covey.namespace", ""), labels.get("covey.service")
                party = Party(namespace, f"{namespace}/{service}" if service else None)
                slot, running = labels.get("covey.slot", FIRST_SLOT), found["State"] != "created"
                container = Container(found["Id"], party, slot, running, labels.get("covey.run"))
                snapshot.containers[member_key(uid)] = container
        return snapshot

    def address_of(self, container: str, segment: Segment) -> str | None:
        network = self.networks.get(segment)
        return network.addresses.get(container) if network else None

    def segments_of(self, container: str) -> list[Segment]:
        return [segment for segment, on in self.networks.items() if container in on.addresses]

    def parties_on(self, segment: Segment) -> set[Party]:
        present = self.networks[segment].addresses
        return {each.party for each in self.containers.values() if each.id in present}


def labels_of(found: Json) -> dict[str, str]:
    return found.get("Labels") or {}


def subnets_of(network: Json) -> list[IPv4Network]:
    ranges: list[Json] = network["IPAM"].get("Config") or []
    subnets: list[str] = [each.get("Subnet", "") for each in ranges]
    return [IPv4Network(subnet, strict=False) for subnet in subnets if "." in subnet]
