"""A second kind gets its rules, messages and schema from its model alone."""

from dataclasses import field
from typing import Annotated, Literal

import pytest
from jsonschema import Draft7Validator

from covey.schemas import ManifestMetadata, Metadata, TaskTemplate
from covey.schemas.base import model, to_data
from covey.schemas.manifest.json_schema import manifest_schema
from covey.schemas.manifest.reader.documents import check_manifests
from covey.schemas.manifest.rules import Count, between, cross_check
from covey.schemas.objects.kind_info import Access, Resource, written_by_users
from tests.support.kinds import add_kind
from tests.support.manifests import manifest, problem, problems, read


@model
class Step:
    run: TaskTemplate


@model
class ChoreSpec:
    count: Annotated[Count, between(1, 10)] = 1
    """How many times to run."""
    parallelism: int = 1
    max_retries: Count = 0
    weight: float = 1
    task: TaskTemplate | None = None
    steps: tuple[Step, ...] = ()

    @cross_check
    def _parallelism_fits(self, scope):
        if self.parallelism > self.count and scope.valid("count"):
            yield "parallelism", "must be at most count"


@model
class ChoreManifest:
    api_version: Literal["covey/v1"] = "covey/v1"
    kind: Literal["Chore"] = "Chore"
    metadata: ManifestMetadata
    spec: ChoreSpec


@model
class Chore:
    metadata: Metadata
    spec: ChoreSpec
    outcome: dict[str, str] = field(default_factory=dict)


@pytest.fixture(autouse=True)
def chores(monkeypatch):
    info = Resource(
        Chore, written_by_users(), plural="chores", write=Access.DEPLOY, manifest=ChoreManifest
    )
    add_kind(monkeypatch, info)


def chore(spec="", name="web"):
    return f"apiVersion: covey/v1\nkind: Chore\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n"


def test_a_file_and_a_request_may_mix_kinds_that_share_a_name():
    found = read(chore("count: 2") + "---\n" + manifest())
    assert [(each.kind, each.metadata.key) for each in found] == [
        ("Chore", "default/web"),
        ("Service", "default/web"),
    ]
    assert check_manifests([{"items": [to_data(each) for each in found]}]) == found


def test_two_of_one_kind_may_not_share_a_name():
    assert problem(chore() + "---\n" + chore()) == (
        "web.yaml:8: metadata.name: the chore default/web is also defined at web.yaml:3"
    )


def test_a_wrong_kind_is_told_the_right_ones():
    assert 'did you mean "Chore"' in problem(chore("count: 2").replace("Chore", "chore"))
    assert "only a Service, Job, Secret, Config or Chore can be" in problem(
        chore().replace("Chore", "Pod")
    )


def test_what_the_server_adds_to_a_kind_is_ignored():
    assert read(chore() + "outcome: {a: b}\nx-notes: 1\n") == read(chore())
    assert "rollout: unknown field" in problem(chore() + "rollout: {}\n")


def test_a_kinds_own_rules_give_one_message_each():
    assert "spec.count: must be from 1 to 10" in problem(chore("count: 11, parallelism: 2"))
    assert "spec.parallelism: must be at most count" in problem(chore("parallelism: 2"))
    assert "it belongs at spec.task.image" in problem(chore("image: a"))


def test_a_field_with_only_a_type_is_checked_by_pydantic():
    assert read(chore("weight: 0.5"))[0].spec.weight == 0.5
    assert ":4: spec.weight: Input should be a valid number" in problem(chore("weight: a"))
    assert ":4: spec.maxRetries: Input should be greater" in problem(chore("maxRetries: -1"))


@pytest.mark.parametrize(
    "task",
    [
        "image: A, user: a b",
        "command: a, ports: {a: {host: -5}, b: {host: 80}, c: {host: 80}}",
        "command: [a, '{{.Ports.http}}'], check: {tcp: true}",
        "image: a, sidecars: {b: {command: b, ports: {}}}",
        "image: a, env: {A: b}, secrets: [{name: a, env: A}, {name: b, file: /covey}]",
    ],
)
def test_a_task_is_checked_the_same_wherever_it_is(task):
    task = "{" + task + "}"
    as_service = problems(chore(f"task: {task}").replace("Chore", "Service"))
    assert len(as_service) > 1
    assert problems(chore(f"steps: [{{run: {task}}}]")) == [
        line.replace("spec.task", "spec.steps[0].run") for line in as_service
    ]


def test_a_task_gets_its_defaults_wherever_it_is():
    (found,) = read(chore("steps: [{run: {image: a, ports: {http: }, check: {tcp: true}}}]"))
    task = found.spec.steps[0].run
    assert (task.network.mode, task.check.port) == ("bridge", "http")


def test_the_schema_holds_each_kind_to_its_own_model():
    schema = manifest_schema()
    assert schema["definitions"]["ChoreSpec"]["properties"]["count"]["description"] == (
        "How many times to run."
    )
    as_chore, as_service = map(to_data, read(chore() + "---\n" + manifest()))
    validator = Draft7Validator(schema)
    assert validator.is_valid([as_chore, as_service])
    assert not validator.is_valid(as_chore | {"spec": as_service["spec"]})
    assert not validator.is_valid(as_chore | {"spec": {"count": 11}})
    assert not validator.is_valid(as_chore | {"spec": {"maxRetries": -1}})
