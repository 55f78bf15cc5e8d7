"""The reader makes nothing else of what was written."""

import pytest

from covey.schemas.manifest.problems import InvalidManifest
from covey.schemas.manifest.reader.documents import read_manifests
from covey.schemas.units import parse_size
from tests.support.manifests import manifest, problem, spec_of


@pytest.mark.parametrize(
    ("size", "spellings"),
    [
        (512 * 2**20, ["512m", "512mb", "512mB", "512 m", "0.5g", "524288k", "524288kb", "512mi"]),
        (2**40, ["1t", "1024g", "1024gb", "1tib"]),
        (512 * 10**6, ["512M", "512MB", "512Mb", "512000kB", "512000K", "512000000b"]),
    ],
)
def test_lower_case_sizes_are_dockers(size, spellings):
    for written in spellings:
        assert parse_size(written) == size, written
        assert spec_of(task=f"limits: {{memory: {written}}}").task.limits.memory == size


def test_what_is_left_out_stays_so():
    assert spec_of().task.stop.signal is None
    assert spec_of().replicas is None
    assert spec_of(spec="update: {canaries: 2}").replicas is None


def test_a_manifest_may_set_the_namespace_variable():
    assert spec_of(task="env: {COVEY_NAMESPACE: a}").task.env == {"COVEY_NAMESPACE": "a"}


def namespaces_under_prod(*named):
    texts = [manifest().replace("name: web", f"name: web, {each}") for each in named]
    files = [(f"{index}.yaml", text.encode()) for index, text in enumerate(texts)]
    return [each.metadata.namespace for each in read_manifests(files, "prod")]


@pytest.mark.parametrize("named", ["", "namespace: prod", "namespace: null"])
def test_a_manifest_goes_to_the_namespace_asked_for(named):
    assert namespaces_under_prod(named) == ["prod"]


@pytest.mark.parametrize("other", ["default", "shop"])
def test_a_manifest_is_not_moved_from_the_namespace_that_it_names(other):
    with pytest.raises(InvalidManifest, match=f"0.yaml:3: metadata.namespace: web is in {other}"):
        namespaces_under_prod(f"namespace: {other}")


def test_two_manifests_cannot_meet_in_the_namespace_asked_for():
    with pytest.raises(InvalidManifest, match="prod/web is also defined"):
        namespaces_under_prod("", "namespace: prod")


@pytest.mark.parametrize(
    ("task", "complaint"),
    [
        ("limits: {memory: 0.5}", "less than one byte"),
        ("secrets: [{name: a, file: ~/.ssh/id}]", "not expanded"),
        ("volumes: [{name: a, path: $HOME/data}]", "not expanded"),
        ("volumes: [{name: a, path: '/data:ro'}]", "readOnly: true"),
    ],
)
def test_a_value_that_would_mean_something_else_is_refused(task, complaint):
    assert complaint in problem(manifest(task=task))


@pytest.mark.parametrize(
    ("constraint", "complaint"),
    [
        ('node.labels.zone != "a" && node.labels.zone != "b"', "more than one comparison"),
        ("node.labels.zone != \u201cc\u201d", "curly quotes"),
    ],
)
def test_a_constraint_that_would_exclude_nothing_is_refused(constraint, complaint):
    assert complaint in problem(manifest(f"placement: {{constraints: ['{constraint}']}}"))
