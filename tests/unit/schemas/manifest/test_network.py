import pytest

from tests.support.manifests import manifest, problem, spec_of

IMAGE = "image: a\n    "


@pytest.mark.parametrize(
    ("written", "stored"), [("127.0.0.1", "127.0.0.1"), ("[::1]", "::1"), ("0:0::0", "::")]
)
def test_an_address_has_one_stored_form(written, stored):
    task = spec_of(task=f"{IMAGE}ports: {{a: {{address: '{written}'}}}}").task
    assert task.ports["a"].address == stored


def test_a_host_name_may_hold_templates():
    name = "{{.Service.Namespace}}-db-{{ .Task.Slot }}"
    assert spec_of(task=f"{IMAGE}hostname: '{name}'").task.hostname == name


@pytest.mark.parametrize(
    ("task", "complaint"),
    [
        (IMAGE + "ports: {a: {address: localhost}}", "not an IP address"),
        (IMAGE + "ports: {a: {address: '127.0.0.1:80'}}", "under host"),
        (IMAGE + "ports: {a: {address: 224.0.0.1}}", "cannot be published"),
        ("ports: {a: {address: 127.0.0.1}}", "only with containers on a bridge"),
        (IMAGE + "network: {mode: host}\n    ports: {a: {address: '::1'}}", "on a bridge"),
        ("hostname: db", "hostname: goes only with a container"),
        (IMAGE + "hostname: my db", "not a host name"),
        (IMAGE + "hostname: ''", "not a host name"),
        (IMAGE + f"hostname: {'a' * 64}", "not a host name"),
        (IMAGE + "hostname: '{{.Task.ID}}'", "unknown template"),
    ],
)
def test_a_wrong_address_or_host_name_gets_one_message(task, complaint):
    assert complaint in problem(manifest(task=task))
