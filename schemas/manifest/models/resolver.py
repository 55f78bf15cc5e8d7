"""How a task's containers look names up, as users write it: /etc/hosts and /etc/resolv.conf."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Annotated

from covey.schemas.errors import explained, quoted, shortened
from covey.schemas.manifest.limits import (
    MAX_DNS_OPTIONS,
    MAX_DNS_SEARCH_CHARACTERS,
    MAX_DNS_SERVERS,
    MAX_EXTRA_HOSTS,
)
from covey.schemas.manifest.rules import ONE_OR_MANY, Rule, at_most

HOST_GATEWAY = "host-gateway"

DOMAIN_NAME = re.compile(r"(?=.{1,253}\Z)(?:[A-Za-z0-9_-]{1,63}\.)*[A-Za-z0-9_-]{1,63}")
RESOLVER_OPTION = re.compile(r"[a-z0-9_-]{1,32}(?::[0-9]{1,3})?")


def _address(text: str, advice: str) -> IPv4Address | IPv6Address:
    try:
        # A zone, as in fe80::1%eth0, may hold any text.
        if "%" not in text:
            return ip_address(text[1:-1] if text[:1] + text[-1:] == "[]" else text)
    except ValueError:
        if re.fullmatch(r"([0-9.]+|\[.*\])[:#][0-9]+", text):
            advice = "it cannot have a port"
    raise ValueError(f"{quoted(text)} is not an IP address; {explained(text, advice)}")


def _domain(text: str, what: str) -> str:
    if not DOMAIN_NAME.fullmatch(name := text.removesuffix(".")):
        advice = "use letters, digits, hyphens and underscores, in parts of up to 63 between dots"
        raise ValueError(f"{quoted(text)} is not a {what}; {explained(text, advice)}")
    return name


def _check_host_name(text: str) -> str:
    return _domain(text, "host name")


def _check_host_address(text: str) -> str:
    advice = f"use one such as 192.0.2.7, or {HOST_GATEWAY} for the task's node"
    return text if text == HOST_GATEWAY else str(_address(text, advice))


def hosts_advice(entries: list[str]) -> str:
    """For `extraHosts` that were written as Docker's list of `name:address` or `name=address`."""
    found = filter(None, (re.fullmatch(r"([\w.-]+)[:=](.+)", each) for each in entries[:3]))
    pairs = ", ".join(f"{shortened(each[1])}: {quoted(each[2])}" for each in found)
    return f"; write {{{pairs or 'NAME: ADDRESS'}}}"


def _check_server(text: str) -> str:
    address = _address(text, "use one such as 192.0.2.53, one to an entry")
    if address.is_multicast or address.is_unspecified:
        raise ValueError(f"{quoted(text)} cannot be a DNS server's address")
    return str(address)


def _check_search_domain(text: str) -> str:
    """A dot alone stands for no domain, as in Docker."""
    return text if text == "." else _domain(text, "domain")


def _check_search_length(domains: tuple[str, ...]) -> tuple[str, ...]:
    if len(" ".join(domains)) > MAX_DNS_SEARCH_CHARACTERS:
        raise ValueError(f"has more than the limit of {MAX_DNS_SEARCH_CHARACTERS} characters")
    return domains


def _check_option(text: str) -> str:
    if not RESOLVER_OPTION.fullmatch(text):
        advice = explained(text, "use one such as ndots:2 or use-vc, one to an entry")
        raise ValueError(f"{quoted(text)} is not an option of resolv.conf; {advice}")
    return text


HOST_ADDRESS = Rule(_check_host_address)

ExtraHosts = Annotated[
    dict[Annotated[str, Rule(_check_host_name)], Annotated[str, HOST_ADDRESS]],
    at_most(MAX_EXTRA_HOSTS, "hosts"),
]
DnsServers = Annotated[
    tuple[Annotated[str, Rule(_check_server)], ...],
    ONE_OR_MANY,
    at_most(MAX_DNS_SERVERS, "servers"),
]
DnsSearch = Annotated[
    tuple[Annotated[str, Rule(_check_search_domain)], ...], ONE_OR_MANY, Rule(_check_search_length)
]
DnsOptions = Annotated[
    tuple[Annotated[str, Rule(_check_option)], ...],
    ONE_OR_MANY,
    at_most(MAX_DNS_OPTIONS, "options"),
]
