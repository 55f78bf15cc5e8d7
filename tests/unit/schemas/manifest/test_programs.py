import json
import re

import pytest

from covey.schemas import ServiceSpec
from covey.schemas.base import from_json, to_data
from covey.schemas.manifest.diff import Effect, field_changes
from tests.support.manifests import HEAD, manifest, problem, read, spec_of

EVERYTHING = f"""{HEAD}\
spec:
  task:
    image: shop/web:1.4
    entrypoint: tini --
    user: 1000:1000
    workingDir: /srv/
    pull: always
    pullSecret: registry
    readOnly: true
    capabilities: {{add: [cap_net_admin], drop: [all]}}
    resources: {{cpu: 0.1, memory: 64Mi}}
    limits: {{cpu: 1, memory: 256Mi}}
    secrets: [{{name: db-password, env: DB_PASSWORD}}]
    configs: [{{name: site, file: /data/site.conf}}]
    volumes: [{{name: data, path: //data/}}, {{host: /, path: /host, readOnly: true}}]
    ports: {{http: {{host: 8080, container: 80}}}}
    sidecars:
      proxy:
        image: localhost:5000/proxy
        command: proxy --to {{{{.Ports.http}}}}
        check: {{tcp: true}}
        volumes: [{{name: logs, path: /data}}]
"""


def with_task(fields, spec=""):
    return f"{HEAD}spec:\n  {spec}\n  task: {{{fields}}}\n"


def test_every_field_is_read_into_its_normal_form():
    task = read(EVERYTHING)[0].spec.task
    assert (task.entrypoint, task.user, task.working_dir) == (("tini", "--"), "1000:1000", "/srv")
    assert (task.capabilities.add, task.capabilities.drop) == (("NET_ADMIN",), ("ALL",))
    assert (task.volumes[0].path, task.network.mode) == ("/data", "bridge")
    proxy = task.sidecars["proxy"]
    assert (proxy.command, proxy.check.port) == (("proxy", "--to", "{{.Ports.http}}"), "http")


@pytest.mark.parametrize("text", [EVERYTHING, manifest()], ids=["container", "process"])
def test_a_stored_spec_can_be_applied_as_it_is_printed(text):
    (first,) = read(text)
    assert read(json.dumps(to_data(first))) == [first]


def test_a_spec_stored_before_there_were_containers_equals_its_manifest():
    stored = '{"replicas": 1, "task": {"command": ["run"], "network": {"mode": "host"}}}'
    assert from_json(ServiceSpec, stored) == spec_of(spec="replicas: 1")


@pytest.mark.parametrize(
    "image", ["a", "a/b__c/d-e:V_1.x", "Reg.test:5000/a", "[::1]:5000/a", "a:1@sha256:" + "0" * 64]
)
def test_image_references_stay_as_typed(image):
    assert read(with_task(f"image: '{image}'"))[0].spec.task.image == image


PROCESS = "command: [a], "
BOX = "image: a, "


@pytest.mark.parametrize("sidecar", [False, True])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("env: {}", "command: is required, unless there is an image"),
        ("imag: a, pull: never", 'imag: .*did you mean "image"'),
        ("image: Shop/web", "image: .*lower case"),
        ("image: 'https://reg.test/a'", "image: .*leave out the scheme"),
        ("image: 'a:${TAG}'", "image: .*not filled in"),
        ("image: 'a:', privileged: true", "image: .*not a valid image"),
        ("image: ''", "image: .*not a valid image"),
        (PROCESS + "entrypoint: []", "entrypoint: goes only with a container"),
        (PROCESS + "pull: never", "pull: goes only with a container"),
        (PROCESS + "capabilities: {drop: [ALL]}", "capabilities: goes only with a container"),
        (BOX + "resources: {cpu: 2}, limits: {cpu: 1}", "limits.cpu: .*resources.cpu, which is 2"),
        (BOX + "resources: {memory: 2Gi}, limits: {memory: 1Gi}", "limits.memory: .*is 2Gi"),
        (BOX + "limits: {memory: 256}", 'limits.memory: .*"256Mi"'),
        (BOX + "limits: {memory: 4Mi}", "limits.memory: must be at least 6Mi"),
        (BOX + "limits: {cpu: 1m}", "limits.cpu: must be from 0.01"),
        (BOX + "entrypoint: tini\xa0--", "entrypoint: has a no-break space"),
        (BOX + "user: 'a b'", "user: .*not a user"),
        (BOX + "user: 4294967296", "user: .*at most"),
        (BOX + "workingDir: ../a", r'workingDir: .*"\.\."'),
        (BOX + "capabilities: {add: [NET_ADMN]}", 'capabilities.add.*"NET_ADMIN"'),
        (BOX + "capabilities: {add: [KILL], drop: [kill]}", "capabilities.drop.*also under add"),
        (BOX + "secrets: [{name: a}]", r"secrets\[0\]: needs exactly one"),
        (BOX + "secrets: [a]", r"secrets\[0\]: must be a mapping"),
        (BOX + "configs: [{name: a, env: A, file: a}]", r"configs\[0\]: needs exactly one"),
        (BOX + "secrets: [{name: a, env: COVEY_SLOT}]", "secrets.*reserved"),
        (BOX + "secrets: [{name: a, file: a/../../b}]", r'secrets.*"\.\."'),
        (BOX + "env: {A: b}, secrets: [{name: a, env: A}]", r"secrets.*already set by .*env\.A"),
        (BOX + "env: {COVEY_VOLUME_A: b}, volumes: [{name: a, path: a}]", "env.*already set"),
        (BOX + "volumes: [{path: /a}]", r"volumes\[0\]: needs exactly one"),
        (BOX + "volumes: [{name: a}]", r"volumes\[0\].path: is required"),
        (BOX + "volumes: [{host: a, path: /a}]", "volumes.*not a full path"),
        (BOX + "volumes: [{name: a, path: /}]", "volumes.*would hide everything"),
        (BOX + "volumes: [{name: a, path: /covey}]", "volumes.*would hide the task's directory"),
        (BOX + "volumes: [{name: a, path: '/{{.Task.Slot}}'}]", "volumes.*not filled in"),
        (BOX + "volumes: [{name: a, path: /a}, {name: b, path: /a/}]", "volumes.*already taken"),
        (PROCESS + "volumes: [{name: a, path: /a}, {name: b, path: a}]", "volumes.*already taken"),
        (PROCESS + "volumes: [{name: a, path: a}, {name: b, path: a/b}]", "volumes.*be inside"),
        (BOX + "configs: [{name: a, file: /a/b}, {name: b, file: /a}]", r"configs\[0.*be inside"),
        (BOX + "env: {A: '{{.Task.Slto}}'}", 'env.A: .*"Slot"'),
        (BOX + "check: {tcp: true}", "check: needs a port"),
    ],
)
def test_a_mistake_in_any_program_gets_one_message(fields, expected, sidecar):
    text = with_task(f"command: [a], sidecars: {{aid: {{{fields}}}}}" if sidecar else fields)
    at = "spec.task.sidecars.aid" if sidecar else "spec.task"
    assert re.search(rf"^web.yaml:6: {at}.{expected}", problem(text))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (PROCESS + "network: {mode: bridge}", "network.mode: a process cannot join"),
        (BOX + "sidecars: {b: {command: [b]}}", "sidecars.b: .*network.mode to host"),
        (PROCESS + "ports: {a: {container: 80}}", "ports.a.container: goes only with"),
        (BOX + "ports: {a: {container: 0}}", "ports.a.container: must be from 1"),
        (BOX + "ports: {a: {host: 80, container: 1}, b: {host: 80}}", "ports.b.host: .*already"),
        (BOX + "sidecars: {B: {image: b}}", "sidecars.B: .*not a valid name"),
        (BOX + "sidecars: {b: {image: b, ports: {}}}", "sidecars.b.ports: .*at spec.task.ports"),
        (
            BOX + "sidecars: {" + ", ".join(f"s{n}: {{image: b}}" for n in range(17)) + "}",
            "sidecars: .*limit of 16",
        ),
        (
            PROCESS + "volumes: [{name: a, path: a}], "
            "sidecars: {b: {command: [b], volumes: [{name: b, path: a}]}}",
            "sidecars.b.volumes.*already taken",
        ),
    ],
)
def test_what_the_programs_share_is_checked(fields, expected):
    assert re.search(rf"^web.yaml:6: spec.task.{expected}", problem(with_task(fields)))


def test_two_processes_may_share_a_volume_at_one_path():
    each = PROCESS + "volumes: [{name: a, path: a}]"
    assert read(with_task(f"{each}, sidecars: {{b: {{{each}}}}}"))


def test_a_region_may_override_a_variable_but_not_a_secret():
    regions = "multiregion: {regions: [{name: east, env: {A: b}}]}"
    assert read(with_task(BOX + "env: {A: a}", regions))
    assert "already set" in problem(with_task(BOX + "secrets: [{name: a, env: A}]", regions))


@pytest.mark.parametrize("update", ["update: {order: start-first}", "update: {canaries: 1}"])
def test_named_volumes_refuse_a_second_task_in_the_slot(update):
    named = BOX + "sidecars: {b: {image: b, volumes: [{name: data, path: /a}]}}"
    assert 'two tasks on the volume "data"' in problem(with_task(named, update))
    assert read(with_task(BOX + "volumes: [{host: /a, path: /a}]", update))


@pytest.mark.parametrize(
    ("sidecars", "path", "effect"),
    [
        ("{b: {command: [b], check: {command: [c]}}}", "task.sidecars.b.check", Effect.IN_PLACE),
        ("{b: {command: [c]}}", "task.sidecars.b.command", Effect.REPLACE),
        ("{}", "task.sidecars.b", Effect.REPLACE),
    ],
)
def test_only_a_sidecars_check_changes_in_place(sidecars, path, effect):
    old, new = (spec_of(task=f"sidecars: {each}") for each in ("{b: {command: [b]}}", sidecars))
    assert [(change.path, change.effect) for change in field_changes(old, new)] == [(path, effect)]
