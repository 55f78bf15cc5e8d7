"""Keeping a deployer's Traefik tags to its namespace: they lead nowhere else, and take no host."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import cast

from covey.api.discovery.traefik.config import routing_of
from covey.api.discovery.traefik.options import Reference
from covey.api.discovery.traefik.tags import BadTags, Tree
from covey.bus.cache.view import View
from covey.schemas import Manifest, Metadata, Service
from covey.schemas.api.endpoints import Endpoints
from covey.schemas.errors import quoted
from covey.schemas.objects.token import Grant

Hosts = frozenset[str] | None
"""None if it is not limited to hosts that it names."""

_STRING = r"""(?:`[^`]*`|"[^"\\]*")"""
_TOKEN = re.compile(rf" *(&&|\|\||[!()]|[A-Za-z]+\( *{_STRING}(?: *, *{_STRING})* *\)) *")
_ONE_HOST = re.compile(r"""host(?:sni)?\( *[`"]([a-z0-9_-]+(?:\.[a-z0-9_-]+)*)\.?[`"] *\)""")


def violations(view: View, manifests: Sequence[Manifest], grant: Grant) -> Iterator[str]:
    """What the tags attempt beyond the grant. Tags that are stored already may stay as they are."""
    taken = cache(partial(_hosts_of_others, view, grant))
    for manifest in manifests:
        stored = view.get(Service, manifest.metadata.key)
        for name, endpoint in manifest.spec.endpoints.items():
            before = stored and stored.spec.endpoints.get(name)
            if before and before.tags == endpoint.tags:
                continue
            routing = _routing(manifest, name)
            where = f"endpoint {name} of {manifest.metadata.name}"
            for option, target in _references(routing):
                if not _may_refer(grant, option, target):
                    yield f"refer to {quoted(target)} in the Traefik tags of {where}"
            for router, hosts in _routers(routing):
                if hosts is None:
                    yield f"give {where} the router {router}, which is not limited to named hosts"
                elif shared := hosts & taken():
                    yield f"route {min(shared)} to {where}, since another namespace has that host"


def _may_refer(grant: Grant, option: str, target: str) -> bool:
    name, qualified, provider = target.rpartition("@")
    if provider == "http" and qualified:
        return name.partition("_")[0] in grant.namespaces
    # The operator's own middlewares are there to be used. A service of theirs can lead anywhere.
    return not qualified or (option == "middlewares" and provider == "file")


def _hosts_of_others(view: View, grant: Grant) -> set[str]:
    return {
        host
        for service in view.all(Service).values()
        if not grant.covers(service.metadata.namespace)
        for name in service.spec.endpoints
        for _, hosts in _routers(_routing(service, name))
        for host in hosts or ()
    }


def _routing(owner: Manifest | Service, endpoint: str) -> Tree:
    metadata = Metadata(name=endpoint, namespace=owner.metadata.namespace)
    tags = owner.spec.endpoints[endpoint].tags
    try:
        return routing_of(
            Endpoints(metadata=metadata, service=owner.metadata.name, tags=tags, addresses=())
        )
    except BadTags:
        return {}  # Traefik is given nothing of it.


def _routers(routing: Tree) -> Iterator[tuple[str, Hosts]]:
    for protocol, sections in routing.items():
        for name, router in sections.get("routers", {}).items():
            yield f"traefik.{protocol}.routers.{name}", hosts_of(router.get("rule", ""))


def _references(value: object, option: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, Reference):
        yield option, value
    elif isinstance(value, list):
        for item in cast("list[object]", value):
            yield from _references(item, option)
    elif isinstance(value, dict):
        for key, item in cast("Tree", value).items():
            yield from _references(item, key)


def hosts_of(rule: str) -> Hosts:
    """The hosts that a router's rule can match. One that is not understood can match any."""
    if _TOKEN.sub("", rule):
        return None
    tokens: list[str] = _TOKEN.findall(rule)[::-1]
    try:
        hosts = _either(tokens)
    except (IndexError, ValueError, RecursionError):
        return None
    return None if tokens else hosts


def _either(tokens: list[str]) -> Hosts:
    hosts = _both(tokens)
    while _take(tokens, "||"):
        more = _both(tokens)
        hosts = None if hosts is None or more is None else hosts | more
    return hosts


def _both(tokens: list[str]) -> Hosts:
    hosts = _term(tokens)
    while _take(tokens, "&&"):
        more = _term(tokens)
        hosts = hosts or more
    return hosts


def _term(tokens: list[str]) -> Hosts:
    if _take(tokens, "!"):
        _term(tokens)
        return None
    if _take(tokens, "("):
        hosts = _either(tokens)
        if not _take(tokens, ")"):
            raise ValueError("a bracket is left open")
        return hosts
    if not (matcher := tokens.pop())[0].isalpha():
        raise ValueError("a matcher is missing")
    found = _ONE_HOST.fullmatch(matcher.lower())
    return frozenset([found[1]]) if found else None


def _take(tokens: list[str], token: str) -> bool:
    return tokens[-1:] == [token] and bool(tokens.pop())
