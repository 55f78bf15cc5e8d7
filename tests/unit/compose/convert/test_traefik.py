import json

import pytest

from covey.api.discovery.traefik.tags import read_tags
from tests.support.conversions import notices, one_service, refusal, web


def labelled(*labels):
    return f"labels: {json.dumps([f'traefik.{each}' for each in labels])}"


def test_each_port_gets_an_endpoint_with_its_routers_and_their_middlewares():
    keys = labelled(
        "docker.network=edge",
        "http.routers.app.rule=Host(`a`)",
        "http.routers.app.service=app",
        "http.routers.app.middlewares=secure@swarm,login@file",
        "http.services.app.loadbalancer.server.port=80",
        "tcp.routers.ssh.rule=HostSNI(`*`)",
        "tcp.routers.ssh.service=ssh",
        "tcp.services.ssh.loadbalancer.server.port=22",
    )
    shared = labelled(
        "http.middlewares.secure.chain.middlewares=zip", "http.middlewares.zip.compress=true"
    )
    spec = web(
        f"ports: ['127.0.0.1:80:80'], deploy: {{{keys}}}", f"  other: {{image: x, {shared}}}"
    )
    found = {
        json.dumps(spec["task"]["ports"][each["port"]]): read_tags(each["tags"])
        for each in spec["endpoints"].values()
    }
    assert found.pop('{"container": 22}') == {"tcp": {"routers": {"ssh": {"rule": "HostSNI(`*`)"}}}}
    http = found.pop('{"container": 80}')["http"]
    assert http["routers"]["app"]["middlewares"] == ["secure", "login@file"]
    assert (http["middlewares"].keys(), http["services"].keys()) == ({"secure", "zip"}, {"app"})
    assert not found
    assert "labels" not in spec["task"]


def test_a_disabled_service_gets_no_endpoint():
    assert web(labelled("enable=false", "http.routers.a.rule=x")) == {"task": {"image": "app"}}


def test_the_port_is_the_lowest_declared_one_or_must_be_given():
    keys = labelled("http.routers.a.rule=x")
    assert web(f"{keys}, expose: [90, 80]")["task"]["ports"] == {"tcp-80": {"container": 80}}
    assert "loadbalancer.server.port" in refusal(one_service(keys))


def test_a_middleware_that_nothing_defines_stays_and_is_announced():
    keys = labelled("http.routers.a.middlewares=login") + ", expose: [80]"
    (endpoint,) = web(keys)["endpoints"].values()
    assert "traefik.http.routers.a.middlewares=login" in endpoint["tags"]
    assert any("login@file" in each for each in notices(one_service(keys)))


def test_the_labels_of_traefik_1_are_announced_and_give_no_endpoint():
    keys = labelled("frontend.rule=Host:a", "port=80")
    assert "endpoints" not in web(keys)
    assert "Traefik 1's labels give no route" in notices(one_service(keys))[0]


def traefik(keys):
    return f"services: {{edge: {{image: traefik, {keys}}}}}"


@pytest.mark.parametrize(
    "keys",
    [
        "command: --providers.swarm.endpoint=x",
        "command: [--providers.docker, --providers.docker.swarmMode=true]",
        "environment: {TRAEFIK_PROVIDERS_SWARM: 'true'}",
    ],
)
def test_a_traefik_that_reads_swarm_is_refused_with_the_settings_that_replace_it(keys):
    assert "--providers.http.endpoint=" in refusal(traefik(keys))


@pytest.mark.parametrize(
    "keys",
    [
        "command: --docker --docker.swarmMode",
        "command: --providers.docker --providers.docker.swarmMode=false",
        "environment: {TRAEFIK_PROVIDERS_DOCKER: 'true'}",
        "volumes: ['/var/run/docker.sock:/s']",
    ],
)
def test_any_other_traefik_that_reads_docker_is_told_that_it_routes_nothing(keys):
    (notice,) = notices(traefik(keys))
    assert "route to none of your services" in notice
    assert "--providers.http.endpoint=" in notice


def test_another_tool_that_reads_docker_gets_a_notice():
    (notice,) = notices(one_service("volumes: ['/var/run/docker.sock:/var/run/docker.sock']"))
    assert "no Swarm services" in notice
