"""Endpoints as the dynamic configuration that Traefik's HTTP provider polls."""

from collections.abc import Iterable
from typing import cast

from covey.api.discovery.traefik.options import Reference
from covey.api.discovery.traefik.tags import BadTags, Tree, read_tags
from covey.schemas.api.endpoints import Endpoints

_DEFAULT = "default"


def configuration(found: Iterable[Endpoints]) -> Tree:
    """It has no empty section: Traefik refuses `{"http": {}}`, and takes `{}` as no routes."""
    whole: Tree = {}
    for endpoints in found:
        try:
            routing = routing_of(endpoints)
        except BadTags as error:
            # All of it is left out, or a misspelt password option would leave a route open.
            # Traefik passes over keys that it does not know at the top level, and only there.
            skipped = {"endpoint": endpoints.key, "reason": str(error)}
            whole.setdefault("skipped", []).append(skipped)
            continue
        # No name of Covey's has an underscore, so no two endpoints can make the same name.
        prefix = f"{endpoints.metadata.namespace}_{endpoints.service}_{endpoints.metadata.name}_"
        for protocol, sections in routing.items():
            for section, entries in sections.items():
                whole.setdefault(protocol, {}).setdefault(section, {}).update(
                    {prefix + name: _finished(entry, prefix) for name, entry in entries.items()}
                )
    return whole


def routing_of(endpoints: Endpoints) -> Tree:
    """What the tags say, completed as Traefik's Consul and Nomad providers complete it."""
    tree = read_tags(endpoints.tags)
    if tree is None:
        return {}
    tree = tree or {"http": {}}
    for protocol, sections in tree.items():
        services = sections.setdefault("services", {_DEFAULT: {}})
        for service in services.values():
            _add_servers(service.setdefault("loadBalancer", {}), protocol, endpoints)
        if protocol == "http":
            host = f"{endpoints.metadata.name}.{endpoints.service}.{endpoints.metadata.namespace}"
            for router in sections.setdefault("routers", {_DEFAULT: {}}).values():
                router.setdefault("rule", f"Host(`{host}`)")
        for name, router in sections.get("routers", {}).items():
            if "service" not in router and len(services) > 1:
                key = f"traefik.{protocol}.routers.{name}.service"
                raise BadTags(f"{key}: is needed, because the tags name several services")
            router.setdefault("service", Reference(next(iter(services))))
    return tree


def _add_servers(balancer: Tree, protocol: str, endpoints: Endpoints) -> None:
    """With no address the route stays, so that its requests do not fall to another router."""
    authorities = [address.authority for address in endpoints.addresses]
    if protocol == "http":
        scheme = balancer.pop("server", {}).get("scheme", "http")
        balancer["servers"] = [{"url": f"{scheme}://{authority}"} for authority in authorities]
    else:
        balancer["servers"] = [{"address": authority} for authority in authorities]


def _finished(value: object, prefix: str) -> object:
    """With numbered entries as lists, and the endpoint's own names prefixed."""
    if isinstance(value, Reference):
        return value if "@" in value else prefix + value
    if isinstance(value, list):
        return [_finished(item, prefix) for item in cast("list[object]", value)]
    if not isinstance(value, dict):
        return value
    tree = {key: _finished(item, prefix) for key, item in cast("Tree", value).items()}
    numbered = any(isinstance(key, int) for key in tree)
    return [tree[number] for number in sorted(tree)] if numbered else tree
