import pytest

from tests.support.conversions import notices, one_service, refusal, specs, web


def networks(text, **choices):
    return {name: spec["task"].get("network") for name, spec in specs(text, **choices).items()}


TIERS = """
    services:
      proxy: {image: x, networks: [front]}
      web: {image: x, networks: [front, back]}
      db: {image: x, networks: [back]}
      seed: {image: x, networks: [back], restart: no}
    networks: {front: , back: }
"""


def test_only_those_that_share_a_network_may_connect():
    assert networks(TIERS) == {
        "db": {"allowFrom": ["seed", "web"]},
        "proxy": {"allowFrom": ["web"]},
        "seed": None,
        "web": {"allowFrom": ["db", "proxy", "seed"]},
    }


def test_a_member_that_stays_is_neither_cut_off_nor_let_in():
    found = networks(TIERS, staying={"worker": {"db", "web"}})
    assert found["db"] == {"allowFrom": ["seed", "web", "worker"]}
    assert found["proxy"] == {"allowFrom": ["web"]}
    assert found["web"] == {"allowFrom": ["db", "proxy", "seed", "worker"]}
    without_proxy = TIERS.replace("proxy: {image: x, networks: [front]}", "")
    assert networks(without_proxy)["db"] is None
    assert networks(without_proxy, staying={"proxy": {"web"}})["db"] == networks(TIERS)["db"]


def test_in_another_namespace_no_service_is_open_to_all():
    assert networks(TIERS, namespace="prod")["web"] == {"allowFrom": ["db", "proxy", "seed"]}
    assert web("", namespace="prod")["task"]["network"] == {"allowFrom": []}


def test_networks_that_other_stacks_can_name_are_joined():
    rest = "networks: {a_b: {external: true}, c: {name: Edge}, d: {attachable: true}, e: }"
    network = web("networks: [a_b, c, d, e]", rest)["task"]["network"]
    assert network == {"join": ["a-b", "edge", "shop-d"], "aliases": ["shop_web"]}


def test_an_internal_network_is_announced_as_open_outwards():
    (notice,) = notices(one_service("networks: [n]", "networks: {n: {internal: true}}"))
    assert "connecting out" in notice


def test_a_port_that_an_internal_network_keeps_closed_is_not_opened():
    text = one_service("networks: [n], ports: ['5432:5432']", "networks: {n: {internal: true}}")
    assert "all internal" in refusal(text)


def test_a_network_that_limits_where_ports_open_is_refused():
    rest = "networks: {default: {driver_opts: {com.docker.network.bridge.host_binding_ipv4: x}}}"
    assert "give each port its address" in refusal(one_service("", rest))


@pytest.mark.parametrize(
    ("keys", "rest"),
    [("network_mode: host", ""), ("networks: [n]", "networks: {n: {external: true, name: host}}")],
)
def test_on_the_hosts_network_a_port_is_where_the_program_listens(keys, rest):
    task = web(f"{keys}, ports: ['8080:80']", rest)["task"]
    assert (task["network"], task["ports"]) == ({"mode": "host"}, {"tcp-80": {"host": 80}})


def test_a_fixed_address_is_refused_only_if_a_program_is_told_it():
    keys = "networks: {default: {ipv4_address: 10.1.0.2}}"
    assert len(notices(one_service(keys, "  a: {image: x, command: ping 10.1.0.25}"))) == 1
    assert "fixed address" in refusal(one_service(keys, "  a: {image: x, command: ping 10.1.0.2}"))


def test_every_name_of_a_service_becomes_an_alias():
    found = networks("""
        services:
          Main_db:
            image: x
            container_name: pg
            hostname: primary
            networks: {default: {aliases: [sql]}}
          web: {image: x, links: ["Main_db:store"], command: "serve tasks.shop_Main_db"}
    """)
    aliases = ["main_db", "pg", "primary", "shop_main_db", "sql", "store"]
    assert found == {"main-db": {"aliases": aliases}, "web": None}


def test_a_name_leads_to_one_service():
    text = "services: {a: &s {image: x, hostname: same}, b: *s}"
    assert networks(text) == {"a": None, "b": None}
    taken = one_service("networks: {default: {aliases: [db]}}", "  db: {image: x}")
    assert '"db" is also a name of db' in refusal(taken)


def test_an_alias_that_covey_cannot_have_is_announced():
    (notice,) = notices(one_service("networks: {default: {aliases: [a.b.c]}}"))
    assert "connect to web instead" in notice


@pytest.mark.parametrize(
    ("ports", "expected"),
    [
        ("'8080:80'", [{"publish": 8080}]),
        ("'0.0.0.0:80:80', '[::]:80:80'", [{"publish": 80}]),
        ("'127.0.0.1:80:80', '[::1]:80:80'", [{"host": 80, "address": "127.0.0.1"}]),
        ("'127.0.0.1::80'", [{"address": "127.0.0.1"}]),
        ("'80'", [{"address": "0.0.0.0"}]),
        ("{target: 80, published: 81, mode: host}", [{"host": 81, "address": "0.0.0.0"}]),
        ("'8080:80', '80:80'", [{"publish": 80}, {"publish": 8080}]),
        ("'80:80/udp', '80:80'", [{"publish": 80}, {"publish": 80, "protocol": "udp"}]),
        ("'9000-9005:80'", [{"publish": 9000}]),
    ],
)
def test_ports(ports, expected):
    found = web(f"ports: [{ports}]")["task"]["ports"]
    assert list(found.values()) == [{"container": 80} | each for each in expected]


def test_a_range_expands_up_to_a_limit():
    assert list(web("ports: ['90-91:80-81']")["task"]["ports"]) == ["tcp-80", "tcp-81"]
    assert "limit of 256 ports" in refusal(one_service("ports: ['1000-1256:1000-1256']"))


def test_an_alias_that_covey_cannot_have_is_refused_if_another_service_uses_it():
    client = "  client: {image: x, environment: {URL: 'https://db.example.com/'}}"
    text = one_service("networks: {default: {aliases: [db.example.com]}}", client)
    assert "cannot be an alias" in refusal(text)


def test_a_sandbox_behind_a_proxy_is_not_let_out():
    rest = "  squid: {image: x, networks: [n, default]}\nnetworks: {n: {internal: true}}"
    text = one_service("networks: [n], environment: {HTTP_PROXY: 'http://squid:3128'}", rest)
    assert refusal(text).startswith("services.web.networks: its internal networks")
    assert notices(text.replace("networks: [n],", "networks: [n, default],")) == []
