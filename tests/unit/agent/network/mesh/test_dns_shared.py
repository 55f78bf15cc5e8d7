"""The search domains of shared networks."""

from hypothesis import given, settings
from hypothesis import strategies as st

from covey.agent.network.base import Attachment, Lookups
from covey.agent.network.mesh.dns_files import parse_resolv_conf, resolv_conf
from covey.agent.network.mesh.dns_shared import SharedDomains, domain_of
from covey.agent.network.mesh.dns_zone import Zone
from covey.agent.network.table import Changed, Table
from covey.schemas.manifest.limits import MAX_DNS_SEARCH_CHARACTERS
from covey.schemas.network import ServiceRecord, TableChange

KEYS = ["a/web", "a/db", "b/db", "b/app", "c/app"]
TASKS = [Attachment(uid=key, backend="mesh", namespace=key[0], service=key) for key in KEYS]
RECORDS = st.none() | st.builds(
    lambda **fields: ServiceRecord(allow_from=(), **fields),
    address=st.sampled_from([None, "10.204.0.1", "10.204.0.2"]),
    aliases=st.sampled_from([(), ("db",), ("sql",)]),
    networks=st.sampled_from([(), ("x",), ("x", "y"), ("y",)]),
)
STEPS = st.tuples(st.sampled_from(KEYS), RECORDS, st.lists(st.sampled_from(TASKS), max_size=3))


def follow(zone, domains, table, tasks, changed):
    zone.update(table, changed, domains.update(table, tasks, changed))
    return set().union(*zone.shards.values())


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(STEPS, min_size=5, max_size=15))
def test_following_changes_gives_the_same_names_as_a_fresh_start(steps):
    table, zone, domains = Table(), Zone(), SharedDomains()
    for key, record, tasks in steps:
        table.apply(TableChange(services={key: record}), changed := Changed())
        fresh = follow(Zone(), SharedDomains(), table, tasks, set(table.services))
        assert follow(zone, domains, table, tasks, changed.services) == fresh


def test_an_own_service_that_has_no_address_yet_keeps_its_name():
    joined = ServiceRecord(address="10.204.0.1", allow_from=(), networks=("x",))
    table, services = Table(), {"a/web": joined, "b/db": joined}
    table.apply(TableChange(services=services | {"a/db": ServiceRecord(allow_from=())}), Changed())
    domains = SharedDomains().update(table, TASKS[:1], set(table.services))
    assert domains == {domain_of(("x",)): {"web": "a/web"}}


def test_the_longest_search_list_is_whole_and_musl_reads_it():
    own = Lookups(search=("d" * MAX_DNS_SEARCH_CHARACTERS,))
    node, shared = parse_resolv_conf("", ""), domain_of(("x",))
    text = resolv_conf("10.200.1.1", "n" * 63, node, catch_all=False, shared=shared, own=own)
    search = text.splitlines(keepends=True)[1]
    assert search.split()[2:] == [shared, *own.search] and len(search) < 256
