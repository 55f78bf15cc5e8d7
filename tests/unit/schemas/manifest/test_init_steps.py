"""What an init step inherits, and which steps are refused."""

from dataclasses import replace

import pytest

from covey.schemas.manifest.capabilities import Feature, features_needed
from covey.schemas.manifest.diff import Effect, field_changes
from covey.schemas.manifest.models.program import Resources
from covey.schemas.objects.secrets import keys_used
from tests.support.manifests import HEAD, manifest, problem, read, spec_of

SHOP = f"""{HEAD}\
spec:
  task:
    image: registry.example/shop:1
    entrypoint: shop
    command: serve
    user: shop
    pullSecret: login
    env: {{MODE: serve, REGION: east}}
    secrets: [{{name: db, env: DB}}, {{name: key, file: /key}}]
    volumes: [{{name: data, path: /data}}]
    resources: {{cpu: 1}}
    limits: {{memory: 64Mi}}
    check: {{command: [ok]}}
    init:
      - command: warm
      - {{name: fix, image: busybox, user: root, env: {{MODE: fix, DB: none}}}}
      - {{image: registry.example/tools}}
"""


def test_a_step_has_the_main_program_s_settings_but_for_its_own():
    task = read(SHOP)[0].spec.task
    assert list(task.programs) == ["init-1", "fix", "init-3", None]
    warm, fix, tools, _ = task.programs.values()
    for name in ("image", "entrypoint", "user", "env", "secrets", "volumes", "limits"):
        assert getattr(warm, name) == getattr(task, name)
    assert (warm.command, warm.check, warm.resources) == (("warm",), None, Resources())
    assert (fix.image, fix.entrypoint, fix.command, fix.user) == ("busybox", None, (), "root")
    assert fix.env == {"MODE": "fix", "REGION": "east", "DB": "none"}
    assert [use.name for use in fix.secrets] == ["key"]
    assert (fix.pull_secret, tools.pull_secret) == (None, "login"), "only for the same registry"
    assert set(keys_used(task)) == {"secret/login", "secret/db", "secret/key"}


def test_steps_replace_tasks_and_need_an_agent_that_knows_them():
    plain, stepped = spec_of(), spec_of(task="init: [{command: warm}]")
    assert [(c.path, c.effect) for c in field_changes(plain, stepped)] == [
        ("task.init", Effect.REPLACE)
    ]
    assert features_needed(stepped.task, for_run=False) == {Feature.INIT}
    assert not features_needed(replace(stepped.task, init=()), for_run=False)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("init: [{name: a}]", "init[0].command: is required"),
        ("init: [{command: a, image: busybox}]", "init[0].image: goes only with a task whose"),
        ("init: [{command: 'a {{.Ports.x}}'}]", "init[0].command[1]: unknown template"),
        ("init: [{command: a, env: {COVEY_SLOT: x}}]", "COVEY_SLOT"),
        (
            "init: [{command: a, name: init-2}, {command: b}]",
            'init[1]: the name "init-2" is already taken by spec.task.init[0]',
        ),
        (
            "init: [{command: a, name: b}]\n    sidecars: {b: {command: c}}",
            'init[0].name: the name "b" is already taken by spec.task.sidecars.b',
        ),
        (f"init: [{'{command: a},' * 17}]", "more than the limit of 16 init steps"),
    ],
)
def test_a_mistake_is_refused_with_its_place(task, message):
    assert message in problem(manifest(task=task))
