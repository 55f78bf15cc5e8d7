import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.agent.network.mesh.dns_files import hosts, parse_resolv_conf, resolv_conf
from covey.agent.network.mesh.dns_zone import SPARE_SHARDS, Zone, hosts_text, reverse_zones
from covey.agent.network.mesh.node_files import resolve_under
from covey.agent.network.table import Changed, Table
from covey.schemas.network import Member, ServiceRecord, TableChange
from covey.schemas.objects.network import Backend

OWN = "10.200.1.1"


class Names:
    def __init__(self):
        self.table, self.zone = Table(), Zone()

    def change(self, **fields):
        self.table.apply(TableChange(**fields), changed := Changed())
        return self.zone.update(self.table, changed.services)

    def __getitem__(self, name):
        return sorted(record.address for record in self.zone.records(f"{name}.prod.covey"))


def service(number, *aliases):
    return ServiceRecord(address=f"10.204.0.{number}", aliases=aliases, allow_from=())


def member(number, *hostnames, of="db", **fields):
    fields = {"address": f"10.200.1.{number}"} | fields
    return Member(service=f"prod/{of}", node="n", hostnames=hostnames, **fields)


def lines(zone):
    return {line for each in zone.shards.values() for line in hosts_text(each).splitlines()}


def test_a_name_goes_to_a_service_then_an_alias_then_a_task():
    names = Names()
    services = {"prod/db": service(1), "prod/a": service(2, "db-1"), "prod/db-1": service(3)}
    names.change(services=services, members={"m": member(9, "db-1")})
    assert names["db-1"] == ["10.204.0.3"]
    names.change(services={"prod/db-1": None})
    assert names["db-1"] == ["10.204.0.2"]
    names.change(services={"prod/a": service(2)})
    assert names["db-1"] == names["tasks.db"] == ["10.200.1.9"]


def test_readiness_changes_only_the_name_of_a_slot_with_two_tasks():
    names = Names()
    names.change(services={"prod/db": service(1)}, members={"a": member(2, "db-1")})
    difference = names.change(members={"a": member(2, "db-1", ready=True)})
    assert not (difference.added or difference.removed)
    names.change(members={"b": member(3, "db-1")})
    assert names["db-1"] == ["10.200.1.2"]
    names.change(members={"a": member(2, "db-1"), "b": member(3, "db-1", ready=True)})
    assert (names["db-1"], len(names["tasks.db"])) == (["10.200.1.3"], 2)


def test_a_name_shows_that_its_file_was_read_only_if_it_is_new_and_in_no_other():
    names = Names()
    members = {"a": member(2, "db-1"), "b": member(3, "db-2")}
    first = names.change(services={"prod/db": service(1)}, members=members)
    assert {each.name.removesuffix(".prod.covey") for each in first.new_names} == {
        "db",
        "db-1",
        "db-2",
    }
    assert not names.change(members={"a": member(4, "db-1")}).new_names


def test_only_plain_names_and_addresses_reach_the_files():
    names = Names()
    members = {
        "a": member(2, "Ok", "two words", "a\n192.0.2.1 example.com #", "a..b", "x" * 64),
        "b": member(3, "db-2", address="192.0.2.1 example.com"),
        "c": member(4, "db-3", backend=Backend.ENGINE),
    }
    names.change(services={"prod/db": ServiceRecord(allow_from=())}, members=members)
    assert lines(names.zone) == {"10.200.1.2 ok.prod.covey", "10.200.1.2 tasks.db.prod.covey"}
    assert names.zone.parents == {"covey", "prod.covey", "db.prod.covey"}


NAMES = st.sampled_from(["a", "b", "a-1"])
SERVICES = st.builds(service, st.integers(1, 3), NAMES)
MEMBERS = st.builds(member, st.integers(1, 3), NAMES, of=NAMES, ready=st.booleans())
CHANGES = st.fixed_dictionaries(
    {
        "services": st.dictionaries(NAMES.map("prod/{}".format), st.none() | SERVICES),
        "members": st.dictionaries(st.sampled_from("wxyz"), st.none() | MEMBERS),
    }
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(CHANGES, max_size=5))
def test_the_differences_add_up_to_the_whole(changes):
    names, served = Names(), set()
    for change in changes:
        difference = names.change(**change)
        served = served.union(*difference.added.values()).difference(*difference.removed.values())
        (whole := Zone()).update(names.table, names.table.services)
        assert set(hosts_text(served).splitlines()) == lines(names.zone) == lines(whole)


def test_a_new_address_has_a_file_to_itself_and_no_address_is_ever_in_two():
    names, files, moves = Names(), {}, 0
    names.change(services={"prod/db": service(1)})
    for n in range(SPARE_SHARDS + 10):
        address = f"10.200.{n // 200}.{n % 200}"
        difference = names.change(members={str(n): member(0, f"db-{n}", address=address)})
        [shard] = difference.added
        assert difference.moved or {each.address for each in names.zone.shards[shard]} == {address}
        files |= {each: hosts_text(names.zone.shards[each]) for each in {shard, *difference.moved}}
        moves += bool(difference.moved)
    assert moves == 1
    assert sorted("".join(files.values()).splitlines()) == sorted(lines(names.zone))
    renamed = names.change(
        members={"0": member(0, "x", of="x", address="10.200.0.0")}, services={"prod/x": service(2)}
    )
    assert renamed.removed.keys() < renamed.added.keys()


@pytest.mark.parametrize(
    ("addresses", "zones"),
    [("10.200.0.0/15", ["200.10", "201.10"]), ("172.30.2.0/24", ["2.30.172"])],
)
def test_reverse_zones_cover_a_range_exactly(addresses, zones):
    assert reverse_zones(addresses) == [f"{zone}.in-addr.arpa" for zone in zones]


def test_a_task_keeps_the_nodes_search_domains_and_options():
    text = f"""
        nameserver 127.0.0.53 # the stub
        nameserver {OWN}
        nameserver fe80::1%eth0
        nameserver nonsense
        domain old.example
        search a.example. . b.example
        options edns0 ndots:1 timeout:1
    """
    node = parse_resolv_conf(text, OWN)
    assert node.servers == ("127.0.0.53", "fe80::1%eth0")
    assert resolv_conf(OWN, "prod", node, catch_all=False).splitlines() == [
        f"nameserver {OWN}",
        "search prod.covey a.example b.example",
        "options ndots:2 edns0 timeout:1",
    ]
    assert parse_resolv_conf("", OWN).servers == ("127.0.0.1",)


def test_the_search_line_fits_musls_buffer():
    node = parse_resolv_conf("search " + " ".join(f"{'d' * 20}{n}.example" for n in range(20)), OWN)
    text = resolv_conf(OWN, "n" * 63, node, catch_all=False)
    assert 200 < max(map(len, text.splitlines())) < 255


def test_hosts_has_only_a_plain_name():
    assert hosts("10.200.1.2", "db-1").endswith("10.200.1.2 db-1\n")
    assert "10.200" not in hosts("10.200.1.2", "a\nb", None)


@pytest.mark.parametrize("target", ["/var/run/nm/conf", "../run/nm/conf", "../../../run/./nm/conf"])
def test_the_nodes_links_are_followed_from_its_own_root(tmp_path, target):
    for folder in ("etc", "var", "run/nm"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "var/run").symlink_to("/run")
    (tmp_path / "etc/resolv.conf").symlink_to(target)
    assert resolve_under(tmp_path, "etc/resolv.conf") == tmp_path / "run/nm/conf"


def test_a_loop_of_links_is_an_error(tmp_path):
    (tmp_path / "loop").symlink_to("/loop")
    with pytest.raises(OSError, match="loop of links"):
        resolve_under(tmp_path, "loop")
