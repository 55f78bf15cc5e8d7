import pytest

from covey.schemas.manifest.diff import field_changes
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


def test_names_are_stored_in_lower_case_and_clients_get_their_namespace():
    written = "network: {aliases: [Web_App, db.Internal], allowFrom: [Proxy, mon/*, shop/proxy]}"
    network = spec_of(task=written).task.network
    assert network.aliases == ("web_app", "db.internal")
    assert network.allowed("shop") == ("mon/*", "shop/proxy")
    assert spec_of(task="network: {allowFrom: []}").task.network.allowed("shop") == ()
    assert spec_of(task="network: {allowFrom: }").task.network.allowed("shop") == ("shop/*",)


@pytest.mark.parametrize(
    ("task", "complaint"),
    [
        ("network: {aliases: db}", 'must be a list, as in [a, b], not "db"'),
        ("network: {aliases: [a.b.c]}", "at most one dot"),
        ("network: {aliases: ['a b']}", "not a valid alias"),
        ("network: {aliases: ['']}", "not a valid alias"),
        ("network: {aliases: [\u212a]}", "U+212A"),
        ("network: {aliases: [LocalHost]}", "always the task itself"),
        ("network: {aliases: [tasks.db]}", "already lists the tasks"),
        ("network: {aliases: [10.1]}", "IP address"),
        (
            "network: {aliases: [db, DB]}",
            'web.yaml:8: spec.task.network.aliases[1]: "db" is listed',
        ),
        (f"network: {{aliases: {[f'a{n}' for n in range(33)]}}}", "limit of 32 aliases"),
        ("aliases: [db]", "it belongs at spec.task.network.aliases"),
        ("network: {allowFrom: ['*']}", "name each namespace"),
        ("network: {allowFrom: ['*/web']}", "name each namespace"),
        ("network: {allowFrom: [web.shop.covey]}", 'did you mean "shop/web"?'),
        ("network: {allowFrom: [10.0.0.0/8]}", "addresses cannot be listed"),
        ("network: {allowFrom: ['a, b']}", "one to an entry"),
        ("network: {allowFrom: [shop/web*]}", "NAMESPACE/*"),
        ("network: {allowFrom: [a, a]}", "listed twice"),
        ("ports: {a: {publish: '80:8080'}}", "write {publish: 80, container: 8080}"),
        ("ports: {a: {publish: 53/UDP}}", "write {publish: 53, protocol: udp}"),
        ("ports: {a: {publish: 80-90}}", "is a range"),
        ("ports: {a: {publish: true}}", "such as 80"),
        ("ports: {a: {publish: 0}}", "from 1 to 65535"),
        ("ports: {a: {publish: 80}, b: {publish: 80}}", 'b.publish: 80/tcp is already used by "a"'),
        ("ports: {a: {publish: 80}, b: {host: 80}}", 'b.host: 80/tcp is already used by "a"'),
        ("ports: {a: {publish: 80, host: 80}}", "also the host port"),
        (IMAGE + "ports: {a: {publish: 80, address: 127.0.0.1}}", "does not limit publish"),
    ],
)
def test_a_wrong_alias_client_or_published_port_gets_one_message(task, complaint):
    assert complaint in problem(manifest(task=task))


@pytest.mark.parametrize(
    ("task", "port", "listens"),
    [
        (IMAGE, "{publish: 80}", 80),
        (IMAGE, "{publish: 80, container: 8000}", 8000),
        (IMAGE + "check: {command: [get, '{{.Ports.a}}']}\n    ", "{publish: 80}", 80),
        (IMAGE + "env: {PORT: '{{ .Ports.a }}'}\n    ", "{publish: 80}", 20001),
        (IMAGE + "entrypoint: serve $COVEY_PORT_A\n    ", "{publish: 80}", 20001),
        (IMAGE, "{publish: 80, host: 20001}", 20001),
        ("", "{publish: 80}", 20001),
    ],
)
def test_a_container_listens_on_the_published_port_unless_it_is_told_another(task, port, listens):
    template = spec_of(task=f"{task}ports: {{a: {port}}}").task
    assert template.listening_ports({"a": 20001}) == {"a": listens}


def test_an_older_task_serves_a_published_port_that_was_renamed_or_renumbered():
    def template(ports):
        return spec_of(task=f"{IMAGE}ports: {{{ports}}}").task

    old = template("a: {container: 8000, publish: 80}")
    assert old.published_names(template("b: {publish: 80}")) == {"80/tcp": "a"}
    assert old.published_names(template("a: {publish: 81}")) == {"81/tcp": "a"}
    assert old.published_names(template("a: {publish: 80, protocol: udp}")) == {}
    assert old.published_names(template("a: {}")) == {}


@pytest.mark.parametrize(
    ("task", "effects"),
    [
        ("ports: {a: {container: 80, publish: 81}}", {"in-place"}),
        ("ports: {a: {container: 80}}\n    network: {aliases: [b], allowFrom: []}", {"in-place"}),
        ("ports: {a: {publish: 81}}", {"in-place", "replace"}),
        ("ports: {a: {container: 80, host: 80}}", {"replace"}),
        ("ports: {a: {container: 80, protocol: udp}}", {"replace"}),
        ("ports: {a: {container: 80}, b: {publish: 81}}", {"replace"}),
        ("ports: {a: {}}\n    network: {mode: host}", {"replace"}),
    ],
)
def test_only_names_clients_and_published_numbers_change_in_place(task, effects):
    old = spec_of(task=IMAGE + "ports: {a: {container: 80}}")
    assert {change.effect for change in field_changes(old, spec_of(task=IMAGE + task))} == effects
