"""The names that lead to a service and its tasks, for both back ends. No I/O."""

import re
from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from covey.schemas.network import Member, ServiceRecord

DOMAIN = "covey"

LOOPBACK_HOSTS = "127.0.0.1 localhost\n::1 ip6-localhost ip6-loopback\n"
"""`localhost` is not ::1. Some clients would try only that, and miss a server on 0.0.0.0."""

SAFE_SHORT_NAME = re.compile(
    rf"(?!localhost$|.*\.{DOMAIN}$)[a-z0-9_.-]{{1,253}}", re.ASCII | re.IGNORECASE
)
"""A task's host name must not add a line to a hosts file, or pose as a full name there."""


class Rank(IntEnum):
    """Where two services of a namespace have the same name, the lower rank has it."""

    SERVICE = 1
    ALIAS = 2
    HOST = 3


class Name(NamedTuple):
    rank: Rank
    members: tuple[str, ...] | None
    """The keys of the tasks that it leads to. None is the service, balanced over ready tasks."""


def full_name(name: str, namespace: str) -> str:
    return f"{name}.{namespace}.{DOMAIN}"


def names_of(key: str, record: ServiceRecord, members: Mapping[str, Member]) -> dict[str, Name]:
    """The service's names within its namespace."""
    names: dict[str, Name] = {}
    # While a slot has two tasks, its name leads to a ready one.
    for member_key, member in sorted(members.items(), key=lambda item: (item[1].ready, item[0])):
        names |= dict.fromkeys(member.hostnames, Name(Rank.HOST, (member_key,)))
    own = key.partition("/")[2]
    for name, rank in (*((alias, Rank.ALIAS) for alias in record.aliases), (own, Rank.SERVICE)):
        names[name], names[f"tasks.{name}"] = Name(rank, None), Name(rank, tuple(members))
    return names
