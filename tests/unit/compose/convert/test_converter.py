import json
import random

import pytest

from covey.compose.convert.names import normalised
from covey.schemas.manifest.problems import Problem
from covey.schemas.names import check_name
from tests.support.conversions import (
    conversion,
    documents,
    notices,
    one_service,
    refusal,
    specs,
    web,
)

STACK = {
    "services": {
        "web": {
            "image": "app",
            "environment": {"A": "1", "B": "2", "C": "3"},
            "labels": {"a": "1", "b": "2"},
            "ports": ["80:80", "8080:80", "443:443"],
            "volumes": ["data:/data", "/cache", "/etc/ssl:/ssl:ro"],
            "networks": ["front", "back"],
            "depends_on": ["db_main", "cache"],
            "configs": ["one", "two"],
        },
        "db_main": {"image": "db", "networks": ["back"], "volumes": ["data:/data"]},
        "cache": {"image": "cache", "networks": ["back"]},
        "proxy": {"image": "proxy", "networks": ["front"]},
    },
    "networks": {"front": {"external": True}, "back": {"attachable": True}},
    "volumes": {"data": None},
    "configs": {"one": {"content": "1"}, "two": {"content": "2"}},
}


def shuffled(value, rng):
    if isinstance(value, dict):
        return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}
    return rng.sample(value, len(value)) if isinstance(value, list) else value


def test_the_order_of_a_file_has_no_effect():
    texts = (json.dumps(shuffled(STACK, random.Random(seed))) for seed in range(10))
    assert len({json.dumps(list(documents(text).values())) for text in texts}) == 1


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [('"content": "1"', '"content": "9"', "one"), ("443:", "444:", "web")],
)
def test_an_edit_changes_only_the_manifest_that_it_touches(old, new, changed):
    text = json.dumps(STACK)
    before, after = documents(text), documents(text.replace(old, new))
    assert before.keys() == after.keys()
    assert [name for name in before if before[name] != after[name]] == [changed]


def test_names_are_valid_and_stay_apart():
    names = ["DB_data", "a.b", "_x_", "x" * 70, "x" * 71, "данные", "база", "__", "a--b"]
    results = [check_name(normalised(name)) for name in names]
    assert results[:3] == ["db-data", "a-b", "x"]
    assert len(set(results)) == len(names)
    assert [normalised(name) for name in results] == results


def test_two_services_with_one_name_are_refused_until_one_is_renamed():
    text = "services: {a_b: {image: x}, a-b: {image: x}}"
    assert 'would both be called "a-b"' in refusal(text)
    renamed = specs(text.replace("x},", "x, x-covey: {metadata: {name: c}}},"))
    assert renamed["c"]["task"]["network"] == {"aliases": ["a_b"]}


def test_x_covey_is_laid_over_the_spec():
    spec = web(
        "user: app, healthcheck: {test: 'true', interval: 5s}, ports: ['80:80'], "
        "x-covey: {task: {user: null, check: {http: /}}, update: {canaries: 1}}"
    )
    assert "user" not in spec["task"]
    assert spec["task"]["check"].keys() == {
        "http",
        "interval",
        "timeout",
        "failures",
        "startPeriod",
    }
    assert spec["update"].keys() == {"firstMinHealthy", "canaries"}


def test_a_problem_in_x_covey_is_at_its_own_line():
    (problem,) = conversion("""
        services:
          web:
            image: app
            x-covey:
              update:
                order: start-first
                canarys: 1
    """).problems
    assert (problem.line, problem.path) == (7, "services.web.x-covey.update.canarys")


def test_a_service_with_x_covey_still_needs_something_to_run():
    assert "spec.task is required" in refusal("services: {web: {x-covey: {replicas: 2}}}")


def test_a_native_problem_is_told_in_composes_keys():
    assert (
        refusal(
            one_service(
                "secrets: [{source: s, target: /x}], volumes: [/x]", "secrets: {s: {file: s}}"
            )
        )
        == 'services.web.volumes[0]: "/x" is already taken by services.web.secrets[0]'
    )


def test_a_later_problem_gets_its_line():
    result = conversion("services:\n  web:\n    image: app\n    ports:\n      - 1:1\n      - 80:80")
    clash = Problem(path="spec.task.ports.tcp-80.publish", message="is taken", document=0)
    assert str(result.locate(clash)) == "compose.yaml:6: services.web.ports[1]: is taken"


def test_the_services_of_other_profiles_are_named():
    result = conversion(one_service("", "  debug_tools: {image: x, profiles: [debug]}"))
    assert (result.inactive, len(result.manifests)) == (("debug-tools",), 1)


def test_a_build_needs_an_image():
    text = "services: {web: {build: ., pull_policy: always}}"
    assert "--image web=REF, or build it with --build" in refusal(text)
    assert specs(text, images={"web": "a:1"})["web"]["task"] == {"image": "a:1", "pull": "always"}
    local = {"web": "localhost/covey-build/shop-web:1"}
    assert specs(text, built=local)["web"]["task"]["pull"] == "never"
    assert "add --build" in notices(one_service("build: ."))[0]


def test_the_container_has_dockers_meanings():
    task = web(
        "command: echo $$HOME 'a b', entrypoint: '', init: false, mem_limit: 1GB, cpus: 0.5, "
        "shm_size: 64m, ulimits: {nofile: 100}, environment: [UNSET, EMPTY=], pids_limit: -1, "
        "extra_hosts: ['a=::1', 'a=192.0.2.1'], stop_grace_period: 90s"
    )["task"]
    assert task == {
        "image": "app",
        "entrypoint": [],
        "command": ["echo", "$HOME", "a b"],
        "env": {"EMPTY": ""},
        "stop": {"grace": "1m30s"},
        "initProcess": False,
        "limits": {"cpu": 0.5, "memory": "1Gi"},
        "shmSize": "64Mi",
        "ulimits": {"nofile": {"soft": 100, "hard": 100}},
        "extraHosts": {"a": "192.0.2.1"},
    }


@pytest.mark.parametrize(
    ("value", "mode", "expected"),
    [
        ("{{ .Node.Hostname }}-{{.Task.Slot}}", "replicated", "{{.Node.Name}}-{{.Task.Slot}}"),
        ("{{.Task.Slot}} {{.Task.ID}}", "global", "{{.Node.Name}} {{.Task.Name}}"),
        ('{{index .Service.Labels "com.docker.stack.namespace"}}', "global", "shop"),
        ("{{ .Values.x }} {{user}}", "global", "{{ .Values.x }} {{user}}"),
    ],
)
def test_swarms_templates_become_coveys(value, mode, expected):
    spec = web(f"environment: {{A: '{value}'}}, deploy: {{mode: {mode}}}")
    assert spec["task"]["env"] == {"A": expected}


@pytest.mark.parametrize(
    "keys", ["hostname: '{{.Node.Platform.Architecture}}'", "command: [x, '{{.Task.Name}}']"]
)
def test_a_template_that_would_differ_is_refused(keys):
    assert "template" in refusal(one_service(keys))


def test_a_template_driver_is_refused_only_if_there_is_a_template():
    def text(content):
        config = f"{{content: '{content}', template_driver: golang}}"
        return f"services: {{web: {{image: a, configs: [c]}}}}\nconfigs: {{c: {config}}}"

    assert "fills in no templates" in refusal(text("{{ env 1 }}"))
    assert notices(text("plain")) == []


@pytest.mark.parametrize(("written", "user"), [(":", "0"), ("1000:", "1000"), (":50", "0:50")])
def test_a_user_with_an_empty_part_is_read_as_docker_does(written, user):
    assert web(f"user: '{written}'")["task"]["user"] == user


def test_a_problem_names_the_unset_variable_behind_it():
    assert "the variable TAG is not set" in refusal("services: {web: {image: 'app:${TAG}'}}")


def test_the_empty_profile_is_chosen_when_no_other_is():
    text = one_service("", "  db: {image: x, profiles: ['', pg]}")
    assert conversion(text).inactive == ()
    assert conversion(text, profiles=["other"]).inactive == ("db",)
