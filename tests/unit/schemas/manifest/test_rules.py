import re
from dataclasses import replace
from datetime import timedelta

import pytest
from pydantic import ValidationError

from covey.schemas import ServiceSpec
from covey.schemas.base import from_json
from covey.schemas.manifest.limits import MAX_REPLICAS
from covey.schemas.manifest.models.network import Port
from tests.support.manifests import WEB, manifest, problem, problems, read, spec_of
from tests.support.paths import ROOT

PORT = "ports: {http: {}}\n    "


def test_defaults_that_depend_on_other_fields_are_filled_in():
    assert spec_of(spec="replicas: 0").replicas == 0
    assert spec_of(spec="mode: global").replicas is None
    assert spec_of(task="ports: {http: }\n    check: {tcp: yes}").task.check.port == "http"
    assert spec_of(task=PORT + "check: {command: 'true'}").task.check.port is None
    assert spec_of(spec="restart: {delay: 5m}").restart.max_delay == timedelta(minutes=5)


@pytest.mark.parametrize("written", ["SIGINT", "INT", "sigint", "2"])
def test_a_signal_has_one_stored_form(written):
    assert spec_of(task=f"stop: {{signal: {written}}}").task.stop.signal == "SIGINT"


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("env: {A=B: c}", "env.A=B: .*not a valid variable name"),
        ('env: {A: "\\0"}', "env.A: .*NUL"),
        ('env: {A: "\\ud800"}', "env.A: .*surrogate"),
        ("env: {COVEY_SLOT: 1}", "env.COVEY_SLOT: .*reserved"),
        ("env: {COVEY_PORT_X: 1}", "env.COVEY_PORT_X: .*reserved"),
        ("env: {'[key]': [a]}", r"env.\[key\]: must be a single value"),
        ('stop: {"\\ud800": 1}', r"stop.\\ud800: unknown field"),
        ("env: [A=b]", "env: must be a mapping"),
        ("env: {A: [b]}", "env.A: must be a single value"),
        ("env: {A: '{{ .Task.Slto }}'}", 'env.A: .*did you mean "Slot"'),
        ("env: {A: '{{.Ports.http}}'}", "env.A: .*declare it"),
        ("resources: {memory: 512}", 'resources.memory: .*did you mean "512Mi"'),
        ("resources: {cpu: -1}", "resources.cpu: .*not an amount"),
        ("resources: {cpu: 0.0001}", "resources.cpu: .*smallest"),
        ("disk: 99999999Ti", "disk: must be at most"),
        ("stop: {signal: SIGTREM}", 'stop.signal: .*did you mean "SIGTERM"'),
        ("stop: {grace: 10}", "stop.grace: .*with a unit"),
        ("port: {}", 'port: .*did you mean "ports"'),
        ("replicas: 2", "replicas: .*belongs at spec.replicas"),
        ("ports: {http: 80}", "ports.http: .*its fields are host, container, protocol"),
        ("ports: {HTTP: {}}\n    check: {tcp: true}", "ports.HTTP: .*not a valid name"),
        ("ports: {a: {host: 65536}}", "ports.a.host: must be from 1 to 65535"),
        ("ports: {a: {host: 80}, b: {host: 80}}", 'ports.b.host: 80/tcp .* by "a"'),
        ("ports: [80]\n    env: {A: '{{.Ports.a}}'}", "ports: must be a mapping"),
        ("check: {}", "check: needs exactly one"),
        (PORT + "check: {http: /, tcp: true}", "check: needs exactly one"),
        (PORT + "check: {htpp: /}", 'check.htpp: .*did you mean "http"'),
        (PORT + "check: {http: health}", 'check.http: .*start it with "/"'),
        (PORT + "check: {http: /a b}", "check.http: .*percent-encode"),
        (PORT + "check: {tcp: maybe}", "check.tcp: must be true or false"),
        (PORT + "check: {tcp: true, port: htp}", 'check.port: .*did you mean "http"'),
        (PORT + "check: {command: [a], port: http}", "check.port: goes only with"),
        ("ports: {a: {}, b: {}}\n    check: {tcp: true}", "check.port: is required.*a or b"),
        ("ports: {a: {protocol: udp}}\n    check: {tcp: true}", "check.port: .*UDP"),
        ("check: {command: [a], interval: 0s}", "check.interval: must be at least"),
        ("check: {command: [a], start_period: 1s}", 'check.start_period: .*"startPeriod"'),
        ("check: {command: ['{{.Node.Nme}}']}", r'check.command\[0\]: .*"Name"'),
    ],
)
def test_a_mistake_in_a_task_gets_one_message(task, expected):
    assert re.search(rf"^web.yaml:\d+: spec.task.{expected}", problem(manifest(task=task)))


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("replicas: 1.5", "replicas: .*not a whole number"),
        ("replicas: true", "replicas: .*not a whole number"),
        ("replicas: 100001", "replicas: must be from 0 to 100000"),
        ("mode: globl", 'mode: .*did you mean "global"'),
        ("mode: global\n  replicas: 1", "replicas: .*leave this out"),
        ("restart: {when: no}", "restart.when: .*use always, on-failure or never"),
        ("restart: {delay: 2m, maxDelay: 1m}", "restart.maxDelay: must be at least delay"),
        ("restart: {delay: 2m, maxDelay: x}", "restart.maxDelay: .*not a duration"),
        ("update: {parallelism: 0}", "update.parallelism: must be from 1"),
        ("update: {deadline: 5s}", r"update.deadline: minHealthy \(5s\) must be shorter"),
        ("placement: {maxPerNode: 0}", "placement.maxPerNode: must be from 1"),
        ("placement: {spread: [node.label.zone]}", 'placement.spread.*"node.labels.zone"'),
        ("placement: {spread: [zone]}", 'placement.spread.*"node.labels.zone"'),
        ("placement: {spread: node.os}", "placement.spread: must be a list"),
        ("placement: {constraints: [node.hostname == a]}", 'placement.*mean "node.name"'),
        ("placement: {constraints: [node.os = linux]}", "placement.*use == or !="),
        ("placement: {constraints: [node.os == a && node.arch == b]}", "placement.*own entry"),
        ("placement: {constraints: [node.os == 'a]}", "placement.*never closed"),
    ],
)
def test_a_mistake_in_a_spec_gets_one_message(spec, expected):
    assert re.search(rf"^web.yaml:\d+: spec.{expected}", problem(manifest(spec)))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("name: web", "name: a.b", "metadata.name:"),
        ("name: web", "name: web\n  namespace: '>'", "metadata.namespace:"),
        ("team: café", "a b: c", "metadata.labels.a b:"),
        ("café", '"a\\nb"', "metadata.labels.team:"),
        ("covey/v1", "covey/v2", 'did you mean "covey/v1"'),
        ("command:", "comand:", 'did you mean "command"'),
    ],
)
def test_names_and_required_fields_are_checked(old, new, expected):
    assert expected in problem(WEB.replace(old, new))


@pytest.mark.parametrize("command", ["[]", "''", "['']", "' '"])
def test_a_command_must_name_a_program(command):
    assert "must name a program" in problem(manifest(command=command))


def test_tcp_and_udp_may_share_a_port_number():
    assert len(spec_of(task="ports: {a: {host: 53}, b: {host: 53, protocol: udp}}").task.ports) == 2


def test_empty_values_are_the_same_as_none():
    task = "sidecars: {}\n    secrets: []\n    image: null\n    stop: {delay: 0s}"
    assert spec_of(spec="update: {canaries: 0, autoPromote: false}", task=task) == spec_of()


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("endpoints: {web: {port: http}}", "endpoints.web.port: the task has no port"),
        ("disconnect: {after: 1m}", "after: goes only with"),
        ("disconnect: {policy: fence, after: 500ms}", "after: must be at least 1s"),
        ("disconnect: {policy: fence}\n  update: {order: start-first}", "order: start-first would"),
        ("disconnect: {policy: fence}\n  update: {canaries: 1}", "canaries: canaries would"),
        ("replicas: 1\n  update: {canaries: 2}", "canaries: must be at most replicas"),
        ("update: {autoPromote: true}", "autoPromote: needs canaries"),
    ],
)
def test_contradictions_are_refused(spec, expected):
    assert expected in problem(manifest(spec))


def test_each_disconnect_policy_has_its_own_default_wait():
    assert spec_of(spec="disconnect: {policy: wait}").disconnect.after == timedelta(hours=1)
    assert spec_of(spec="disconnect: {policy: fence}").disconnect.after == timedelta(minutes=1)


def test_a_service_with_canaries_can_be_scaled_to_zero():
    assert spec_of(spec="replicas: 0\n  update: {canaries: 1}").update.canaries == 1


def test_a_bad_field_does_not_hide_a_contradiction_beside_it():
    assert len(problems(manifest(task="check: {tcp: true, failures: 0}"))) == 2


def test_a_stored_spec_loads_though_the_rules_would_refuse_it():
    assert from_json(ServiceSpec, '{"task": {"command": [], "disk": "512"}}').task.disk == 512


def test_a_stored_spec_can_be_copied_though_the_rules_would_refuse_it():
    stored = f'{{"replicas": {MAX_REPLICAS + 1}, "task": {{"image": "NOT AN IMAGE"}}}}'
    spec = from_json(ServiceSpec, stored)
    copy = replace(spec, task=replace(spec.task, env={"A": "b"}))
    assert (copy.replicas, copy.task.image) == (MAX_REPLICAS + 1, "NOT AN IMAGE")


@pytest.mark.parametrize("number", [-5, 0, 65536])
def test_a_port_cannot_be_constructed_with_an_impossible_number(number):
    with pytest.raises(ValidationError):
        Port(host=number)


def test_the_examples_in_the_reference_are_valid():
    page = (ROOT / "docs/reference/manifest.md").read_text(encoding="utf-8")
    examples = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    assert examples
    assert all(read(example) for example in examples)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("multiregion: {}", "regions"),
        ("multiregion: {regions: []}", "must list from 1 to 32 regions"),
        ("multiregion: {regions: [east]}", "regions[0]"),
        ("multiregion: {regions: [{name: a}, {name: a}]}", "listed twice"),
        ("multiregion: {regions: [{name: a.b}]}", "not a valid name"),
        ("multiregion: {regions: [{name: a, env: {COVEY_SLOT: 1}}]}", "COVEY_SLOT"),
        ("multiregion: {regions: [{name: a, env: {A: '{{.Region.Nam}}'}}]}", "did you mean"),
        ("multiregion: {onFailure: fail-al, regions: [{name: a}]}", '"fail-all"'),
        ("mode: global\n  multiregion: {regions: [{name: a, replicas: 2}]}", "leave this out"),
    ],
)
def test_mistakes_in_regions_are_refused(spec, expected):
    assert expected in problem(manifest(spec))


def test_a_regions_env_is_passed_as_typed():
    spec = spec_of(spec="multiregion: {regions: [{name: a, env: {DEBUG: no, PORT: 080}}]}")
    assert spec.multiregion.regions[0].env == {"DEBUG": "no", "PORT": "080"}
