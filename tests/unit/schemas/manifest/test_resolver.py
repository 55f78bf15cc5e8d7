import pytest

from covey.schemas.manifest.capabilities import Feature, features_needed
from covey.schemas.manifest.diff import field_changes
from tests.support.manifests import manifest, problem, spec_of

IMAGE = "image: a\n    "
FIELDS = ["extraHosts: {a: 192.0.2.1}", "dns: 192.0.2.1", "dnsSearch: a", "dnsOptions: use-vc"]


def test_values_have_one_stored_form_and_a_single_one_is_a_list():
    hosts = "extraHosts: {nas.: '[2001:DB8:0::1]', node: host-gateway}"
    lines = hosts, "dns: 192.0.2.53", "dnsSearch: [a.example., .]", "dnsOptions: ndots:1"
    task = spec_of(task=IMAGE + "\n    ".join(lines)).task
    assert task.extra_hosts == {"nas": "2001:db8::1", "node": "host-gateway"}
    assert (task.dns, task.dns_options) == (("192.0.2.53",), ("ndots:1",))
    assert task.dns_search == ("a.example", ".")


@pytest.mark.parametrize(
    ("field", "complaint"),
    [
        ("extraHosts: ['a:192.0.2.1', 'b=::1']", 'write {a: "192.0.2.1", b: "::1"}'),
        ("extraHosts: {a: b.example}", "or host-gateway"),
        ('extraHosts: {"a\\n192.0.2.1 b": 192.0.2.1}', "not a host name"),
        ('extraHosts: {a: "fe80::1%x\\n192.0.2.1 b"}', "not an IP address"),
        ("dns: 192.0.2.1:53", "cannot have a port"),
        ("dns: 192.0.2.1, 192.0.2.2", "one to an entry"),
        ("dns: 0.0.0.0", "cannot be a DNS server's address"),
        ("dns: [192.0.2.1, 192.0.2.2, 192.0.2.3, 192.0.2.4]", "limit of 3 servers"),
        ("dnsSearch: a b", "not a domain"),
        (f"dnsSearch: [{', '.join(['a' * 60] * 3)}]", "limit of 150 characters"),
        ('dnsOptions: "rotate\\nnameserver 192.0.2.1"', "not an option"),
        ("network: {join: 'a,b'}", "not a network's name"),
        ("network: {join: [a, a]}", "listed twice"),
        ("join: [a]", "it belongs at spec.task.network.join"),
    ],
)
def test_a_mistake_gets_one_message(field, complaint):
    assert complaint in problem(manifest(task=IMAGE + field))


@pytest.mark.parametrize("field", FIELDS)
def test_a_process_cannot_have_them(field):
    assert "goes only with containers" in problem(manifest(task=field))


@pytest.mark.parametrize("field", [*FIELDS, "network: {join: a}"])
def test_they_need_a_new_agent_and_only_join_changes_in_place(field):
    old, new = spec_of(task=IMAGE).task, spec_of(task=IMAGE + field).task
    assert features_needed(new, for_run=False) == {Feature.STACKS}
    [change] = field_changes(old, new)
    assert change.effect == ("in-place" if "join" in field else "replace")
