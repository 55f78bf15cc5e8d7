"""What tags turn into."""

import pytest

from covey.api.discovery.traefik.config import configuration
from covey.schemas import Metadata
from covey.schemas.api.endpoints import Address, Endpoints


def endpoints(*tags, service="shop", namespace="default", name="web", ports=(), host="127.0.0.1"):
    return Endpoints(
        metadata=Metadata(name=name, namespace=namespace),
        service=service,
        tags=tags,
        addresses=tuple(Address(host=host, port=p, task=f"task-{p}", node="node-1") for p in ports),
    )


ON = "traefik.enable=true"
ROUTER = "traefik.http.routers.r"


@pytest.mark.parametrize("tags", [(), ("traefik.enable=false", "traefik.x"), (f"{ROUTER}.rule=x",)])
def test_only_enabled_endpoints_are_routed(tags):
    assert configuration([endpoints(*tags, ports=[1])]) == {}


def test_enabling_alone_routes_a_host_named_after_the_endpoint():
    name = "default_shop_web_default"
    assert configuration([endpoints(ON, "public", ports=[81], host="::1")]) == {
        "http": {
            "routers": {name: {"rule": "Host(`web.shop.default`)", "service": name}},
            "services": {name: {"loadBalancer": {"servers": [{"url": "http://[::1]:81"}]}}},
        }
    }


def test_options_are_typed_and_only_the_endpoints_own_names_are_prefixed():
    tags = (
        ON,
        f"{ROUTER}.Rule = Query(`a`, `b=c`)",
        f"{ROUTER}.priority=7",
        f"{ROUTER}.middlewares=own, shared@file",
        f"{ROUTER}.tls.domains[1].main=b.test",
        f"{ROUTER}.tls=true",
        f"{ROUTER}.tls.domains[0].main=a.test",
        "traefik.http.services.s.loadbalancer.server.scheme=h2c",
        "traefik.http.services.s.loadbalancer.sticky.cookie=false",
    )
    http = configuration([endpoints(*tags, ports=[81])])["http"]
    assert http["routers"]["default_shop_web_r"] == {
        "rule": "Query(`a`, `b=c`)",
        "priority": 7,
        "middlewares": ["default_shop_web_own", "shared@file"],
        "tls": {"domains": [{"main": "a.test"}, {"main": "b.test"}]},
        "service": "default_shop_web_s",
    }
    assert http["services"] == {
        "default_shop_web_s": {"loadBalancer": {"servers": [{"url": "h2c://127.0.0.1:81"}]}}
    }


def test_a_tcp_router_gets_no_http_route():
    found = configuration([endpoints(ON, "traefik.tcp.routers.r.rule=HostSNI(`*`)", ports=[81])])
    assert list(found) == ["tcp"]
    [service] = found["tcp"]["services"].values()
    assert service == {"loadBalancer": {"servers": [{"address": "127.0.0.1:81"}]}}


def test_names_from_different_endpoints_never_collide():
    owners = [("a-b", "c", "d"), ("a", "b-c", "d"), ("a", "b", "c-d"), ("b", "b", "c-d")]
    found = [
        endpoints(ON, f"{ROUTER}.rule=x", namespace=n, service=s, name=e) for n, s, e in owners
    ]
    http = configuration(found)["http"]
    assert len(http["routers"]) == len(http["services"]) == len(owners)


@pytest.mark.parametrize(
    ("tag", "reason"),
    [
        (f"{ROUTER}.midlewares=auth", 'did you mean "middlewares"?'),
        (f"{ROUTER}.priority=high", "not a whole number"),
        (f"{ROUTER}.priority={2**63}", "not a whole number"),
        (f"{ROUTER}.tls=maybe", "neither true nor false"),
        (f"{ROUTER}.tls.domains.main=a", "needs a number"),
        (f"{ROUTER}.rule[0]=a", "no option"),
        (f"{ROUTER}.rule.host=a", "takes a value"),
        (f"{ROUTER}.entrypoints", "one or more values"),
        (f"{ROUTER}=x", "is a group"),
        ("traefik.http.routers.a@file.rule=x", "letters, digits"),
        (f"traefik.http.routers.{'r' * 2000}.rule=x", "up to 128"),
        ("traefik.http.middlewares.m.retry.initialinterval=1d", "not a duration"),
        ("traefik.http.middlewares.m.retry.initialinterval=9999999h", "not a duration"),
        ("traefik.http.services.s.loadbalancer.server.port=80", 'no option "port"'),
        ("traefik.http.services.t.loadbalancer.passhostheader=true", "several services"),
        ("traefik.enable=yes", "neither true nor false"),
    ],
    ids=lambda text: text[:60],
)
def test_a_bad_tag_leaves_out_its_endpoint_alone_and_says_why(tag, reason):
    good = endpoints(ON, service="good", ports=[81])
    bad = endpoints(ON, "traefik.http.services.s.loadbalancer.passhostheader=true", tag, ports=[82])
    found = configuration([bad, good])
    [skipped] = found.pop("skipped")
    assert found == configuration([good])
    assert skipped["endpoint"] == "default/shop/web"
    assert reason in skipped["reason"]
