"""The mesh's names as lines of hosts files, kept up to date one service at a time. No I/O."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Network
from typing import NamedTuple
from zlib import crc32

from covey.agent.network.mesh.dns_shared import Domains
from covey.agent.network.names import DOMAIN, Rank, full_name, names_of
from covey.agent.network.table import Table
from covey.schemas.network import number_of
from covey.schemas.objects.network import Backend

SHARDS = 2048
"""dnsmasq reads a changed file whole, and slowly, so the names are spread over many small ones."""
SPARE_SHARDS = 512
"""A new address gets one of these to itself, so that dnsmasq reads no other's names with it."""

_NAME = re.compile(r"(?=.{1,253}\Z)(?:[a-z0-9_][a-z0-9_-]{0,62}\.)+" + DOMAIN)


class Record(NamedTuple):
    address: str
    order: int
    """Of an address's names, a reverse lookup gives the first."""
    name: str


class _Claim(NamedTuple):
    rank: Rank
    service: str
    records: frozenset[Record]


@dataclass(slots=True)
class Difference:
    """By shard, the records that were added and removed."""

    added: defaultdict[int, set[Record]] = field(default_factory=lambda: defaultdict(set))
    removed: defaultdict[int, set[Record]] = field(default_factory=lambda: defaultdict(set))
    moved: set[int] = field(default_factory=set[int])
    """The shards between which other records have moved."""
    new_names: set[Record] = field(default_factory=set[Record])
    """The added records that are the only one of a name which had none."""
    new_parents: bool = False


class Zone:
    def __init__(self) -> None:
        self.shards: defaultdict[int, set[Record]] = defaultdict(set)
        """An address has all its names in one, since dnsmasq drops a repeat from another file."""
        self.parents = {DOMAIN}
        """The names that have no address, but have others under them, such as `prod.covey`."""
        self._spares: dict[str, int] = {}
        """By address."""
        self._claims: dict[str, dict[str, _Claim]] = {}
        self._names: dict[str, dict[str, _Claim]] = {}

    def update(
        self, table: Table, services: Iterable[str], shared: Domains | None = None
    ) -> Difference:
        before: dict[str, frozenset[Record]] = {}
        claims = {key: _claims_of(table, key) for key in services}
        claims |= {key: _shared_claims(table, key, names) for key, names in (shared or {}).items()}
        for key, new in claims.items():
            old = self._names.pop(key, {})
            if new:
                self._names[key] = new
            for name in old.keys() | new.keys():
                if old.get(name) != new.get(name):
                    before.setdefault(name, self.records(name))
                    self._claim(name, key, new.get(name))
        difference = Difference()
        for name, was in before.items():
            now = self.records(name)
            for record in now - was:
                self.shards[shard := self._shard_of(record.address)].add(record)
                difference.added[shard].add(record)
            if not was and len(now) == 1:
                difference.new_names |= now
            parent = name.partition(".")[2]
            if now and parent not in self.parents and not self.records(parent):
                self.parents.add(parent)
                difference.new_parents = True
        # Last, so that an address which changes its names stays in its shard.
        for name, was in before.items():
            for record in was - self.records(name):
                self.shards[shard := self._shard_of(record.address)].remove(record)
                difference.removed[shard].add(record)
        if len(self._spares) == SPARE_SHARDS:
            difference.moved = self._free_spares()
        return difference

    def _shard_of(self, address: str) -> int:
        if spare := self._spares.get(address):
            return spare
        shard = _hashed(address)
        known = any(record.address == address for record in self.shards.get(shard, ()))
        if known or len(self._spares) == SPARE_SHARDS:
            return shard
        return self._spares.setdefault(address, SHARDS + len(self._spares))

    def _free_spares(self) -> set[int]:
        spares, self._spares = self._spares, {}
        for address, spare in spares.items():
            self.shards[_hashed(address)] |= self.shards[spare]
            self.shards[spare].clear()
        return {*spares.values(), *map(_hashed, spares)}

    def records(self, name: str) -> frozenset[Record]:
        claims = self._claims.get(name)
        return min(claims.values()).records if claims else frozenset()

    def names_of(self, service: str) -> Iterable[str]:
        return self._names.get(service, ())

    def names_a_service(self, name: str) -> bool:
        return any(claim.rank < Rank.HOST for claim in self._claims.get(name, {}).values())

    def _claim(self, name: str, service: str, claim: _Claim | None) -> None:
        claims = self._claims.setdefault(name, {})
        if claim:
            claims[service] = claim
        elif claims.pop(service) and not claims:
            del self._claims[name]


def _claims_of(table: Table, key: str) -> dict[str, _Claim]:
    if not (service := table.services.get(key)):
        return {}
    members = {
        member_key: member
        for member_key, member in table.members_of(key).items()
        if member.backend is Backend.MESH and _is_address(member.address)
    }
    stable = [service.address] if service.address and _is_address(service.address) else []
    claims: dict[str, _Claim] = {}
    for short, (rank, tasks) in names_of(key, service, members).items():
        if is_name(name := full_name(short, key.partition("/")[0]).lower()):
            addresses = stable if tasks is None else (members[each].address for each in tasks)
            order = 0 if rank is Rank.HOST else rank
            records = frozenset(Record(address, order, name) for address in addresses)
            claims[name] = _Claim(rank, key, records)
    return claims


def _shared_claims(table: Table, domain: str, names: Mapping[str, str]) -> dict[str, _Claim]:
    claims: dict[str, _Claim] = {}
    for short, key in names.items():
        if (address := table.services[key].address) and _is_address(address):
            record = Record(address, max(Rank) + 1, name := f"{short}.{domain}")
            claims[name] = _Claim(Rank.ALIAS, domain, frozenset({record}))
    return claims


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def _is_address(text: str) -> bool:
    return number_of(text) is not None


def _hashed(address: str) -> int:
    return crc32(address.encode()) % SHARDS


def hosts_text(records: Iterable[Record]) -> str:
    return "".join(f"{record.address} {record.name}\n" for record in sorted(records))


def reverse_zones(addresses: str) -> list[str]:
    """The domains under in-addr.arpa that cover exactly this range."""
    network = IPv4Network(addresses)
    octets = -(-network.prefixlen // 8)
    return [
        ".".join((*reversed(str(part.network_address).split(".")[:octets]), "in-addr.arpa"))
        for part in network.subnets(new_prefix=octets * 8)
    ]
