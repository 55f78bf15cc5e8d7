"""`directory` and `owner` on a secret or config."""

import pytest

from covey.schemas.manifest.capabilities import Feature, features_needed
from tests.support.manifests import manifest, problem, spec_of


@pytest.mark.parametrize(
    ("use", "new"), [("file: a", False), ("directory: a", True), ("file: a, owner: 0", True)]
)
def test_only_an_upgraded_agent_gets_the_new_fields(use, new):
    task = spec_of(task=f"sidecars: {{s: {{command: [a], configs: [{{name: c, {use}}}]}}}}").task
    assert (Feature.STACKS in features_needed(task, for_run=False)) is new


@pytest.mark.parametrize(
    ("written", "ids"), [("70", (70, 0)), ("22:22", (22, 22)), ("'07:1'", (7, 1))]
)
def test_an_owner_is_read_as_typed(written, ids):
    task = spec_of(task=f"secrets: [{{name: s, file: a, owner: {written} }}]").task
    assert task.secrets[0].owner_ids == ids


@pytest.mark.parametrize(
    ("use", "message"),
    [
        ("file: a, directory: b", "needs exactly one of"),
        ("env: A, owner: 1", "a variable has no owner"),
        ("file: a, owner: postgres", "use numbers"),
        ("file: a, owner: 4294967295", "must be at most"),
        ("directory: a, mode: '0600'", "add owner"),
        ("directory: a}, {name: s, file: a/b", "cannot be inside spec.task.secrets[0].directory"),
    ],
)
def test_mistakes(use, message):
    assert message in problem(manifest(task=f"secrets: [{{name: s, {use}}}]"))
