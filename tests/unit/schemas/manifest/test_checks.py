"""`check`, `readiness`, and the policies that go by time."""

import pytest

from covey.controllers.domain.jobs.templates import _without_serving
from covey.schemas.manifest.capabilities import Feature, features_needed
from tests.support.manifests import manifest, problem, spec_of

PORT = "ports: {web: {}}\n    "


def test_readiness_takes_the_only_port_and_fails_at_the_first_miss():
    task = spec_of(task=PORT + "readiness: {http: /}").task
    assert (task.readiness.port, task.readiness.failures, task.check) == ("web", 1, None)


def test_init_steps_and_borrowed_tasks_have_no_readiness():
    task = spec_of(task="readiness: {command: a}\n    init: [{command: b}]").task
    assert task.programs["init-1"].readiness is _without_serving(task).readiness is None


@pytest.mark.parametrize(
    ("text", "needs"),
    [
        ("check: {http: /}", False),
        ("check: {http: /, tls: true}", True),
        ("check: {http: /, headers: {A: b}}", True),
        ("sidecars: {a: {command: a, readiness: {tcp: true}}}", True),
    ],
)
def test_the_new_fields_need_an_agent_that_knows_them(text, needs):
    needed = features_needed(spec_of(task=PORT + text).task, for_run=False)
    assert (Feature.STACKS in needed) == needs


@pytest.mark.parametrize("kind", ["check", "readiness"])
@pytest.mark.parametrize(
    ("fields", "said"),
    [
        (r'http: /, headers: {A: "s3cret\r\nB: c"}', "headers.A: must be one line"),
        (r'http: /, headers: {A: "s3cret\nB: c"}', "headers.A: must be one line"),
        (r'http: /, headers: {"A\r\nB": c}', "is not a header's name"),
        ("http: /, headers: {'A: b': c}", "is not a header's name"),
        ("http: /, headers: {Content-Length: 5}", "cannot be set"),
        ("http: /, headers: {Host: a, host: b}", 'is the same header as "Host"'),
        ("http: /, headers: {Host: 'https://a/'}", "must be a host name"),
        ("http: /, headers: {Host: a..b}", "must be a host name"),
        ("http: /, headers: {A: '{{.Task.Slot}}'}", "cannot hold a template"),
        ("tcp: true, tls: true", "tls: goes only with an http check"),
        ("command: a, headers: {A: b}", "headers: goes only with an http check"),
        ("http: /, port: other", 'the task has no port named "other"'),
        ("command: [a, '{{.Ports.other}}']", "other"),
        ("tcp: true, periodSeconds: 5", 'write "interval: 10s"'),
    ],
)
def test_a_mistake_in_either_check_is_named(kind, fields, said):
    message = problem(manifest(task=f"{PORT}{kind}: {{{fields}}}"))
    assert f"spec.task.{kind}" in message
    assert said in message
    assert "s3cret" not in message


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ({"task": "readinessProbe: {}"}, 'write "readiness: '),
        ({"task": "sidecars: {a: {command: a, livenessProbe: {}}}"}, 'write "check: '),
        ({"spec": "update: {firstMinHealthy: 1h}"}, "firstMinHealthy (1h) must be shorter"),
        ({"spec": "restart: {attempts: 1001, window: 1h}"}, "at most 1000 with a window"),
    ],
)
def test_other_mistakes_get_advice(parts, said):
    assert said in problem(manifest(**parts))
