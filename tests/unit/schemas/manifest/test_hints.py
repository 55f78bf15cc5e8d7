import re

import pytest

from covey.schemas.errors import closest, one_of
from tests.support.manifests import WEB, manifest, problem, problems

HINT = re.compile("did you mean|belongs at")


@pytest.mark.parametrize(
    "spec",
    [
        "mode: replicated-job",
        "mode: global-job",
        "restart: {interval: 30m}",
        "restart: {policy: always}",
        "restart: {when: 'on-failure:3'}",
        "strategy: {type: Recreate}",
        "parallelism: 2",
        "update: {strategy: rolling}",
        "update: {maxParallel: 2}",
        "placement: {constraints: [engine.labels.os == a]}",
    ],
)
def test_another_tools_spec_gets_no_hint_with_another_meaning(spec):
    assert not HINT.search(problem(manifest(spec)))


@pytest.mark.parametrize(
    "task",
    [
        "cpu_shares: 2",
        "config: {image: a}",
        "networks: [front]",
        "name: web",
        "env_file: .env",
        "volumes_from: [a]",
        "stop: {timeout: 1s}",
        "stop: {signal: SIGILL}",
        "stop: {signal: SIGSTOP}",
        "check: {command: a, https: /}",
        "check: {command: a, grace: 1s}",
        "check: {command: a, start_interval: 1s}",
        "check: {command: a, user: b}",
        "limits: {memory_swap: 1g}",
        "limits: {memory: 512k}",
        "limits: {memory: 2}",
        "ports: {a: {hostIP: 127.0.0.1}}",
        "ports: {a: {protocol: sctp}}",
        "secrets: [{name: a, file: a, readOnly: true}]",
        "sidecars: {a: {command: a, replicas: 2}}",
    ],
)
def test_another_tools_task_gets_no_hint_with_another_meaning(task):
    assert not HINT.search(problem(manifest(task=task)))


@pytest.mark.parametrize(
    ("parts", "home"),
    [
        ({"spec": "image: a"}, "spec.task.image"),
        ({"spec": "constraints: []"}, "spec.placement.constraints"),
        ({"task": "restart: {}"}, "spec.restart"),
        ({"task": "resources: {limits: {}}"}, "spec.task.limits"),
        ({"task": "sidecars: {a: {command: a, ports: {}}}"}, "spec.task.ports"),
    ],
)
def test_a_misplaced_field_is_shown_its_place(parts, home):
    assert problem(manifest(**parts)).endswith(f"it belongs at {home}")


@pytest.mark.parametrize(
    "typed", ["paralellism", "Parallelism", "parallelsim", "arallelism", "parallelisn"]
)
def test_a_typo_is_recognised(typed):
    assert closest(typed, ["parallelism", "order"]) == "parallelism"


@pytest.mark.parametrize(
    ("typed", "other"),
    [
        ("node-2", "node-1"),
        ("node-11", "node-1"),
        ("db-a", "db-b"),
        ("us-west", "us-east"),
        ("web-staging", "web-testing"),
        ("db-password", "api-password"),
        ("restart", "restore"),
    ],
)
def test_a_name_that_is_merely_alike_is_not_offered(typed, other):
    assert closest(typed, [other]) is None


def test_a_long_list_of_choices_says_that_it_was_cut():
    assert one_of(map(str, range(40))).endswith("30 or one of 9 more")


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("café", "my\xa0shop", "U+00A0 (no-break space)"),
        ("team:", "te\u200bam:", "U+200B (zero width space)"),
        ("name: web", "name: web\xa0", "U+00A0 (no-break space)"),
        ("name: web", "name: web\u2013a", "U+2013 (en dash)"),
        ("replicas", "replic\u0430s", "U+0430 (cyrillic small letter a)"),
        ("PORT", "PORT\xa0", "U+00A0 (no-break space)"),
        ("512MB", "512\u202fMB", "U+202F (narrow no-break space)"),
        ("café", '"a\\tb"', "U+0009 (tab)"),
    ],
)
def test_an_odd_character_is_named(old, new, named):
    (only,) = problems(WEB.replace(old, new))
    assert named in only
