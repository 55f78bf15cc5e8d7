"""`{{.Vars.NAME}}` in files of manifests."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.schemas.manifest.problems import InvalidManifest
from covey.schemas.manifest.reader.documents import check_manifests, read_manifests, read_mapping
from covey.schemas.manifest.reader.variables import escaped
from tests.support.manifests import manifest, problems
from tests.support.objects import document


def read(text, **variables):
    return read_manifests([("web.yaml", text.encode())], None, variables)[0]


def test_a_variable_goes_in_any_value_and_takes_the_fields_type():
    text = manifest('replicas: "{{.Vars.N}}"', 'env: {A: "x{{ .Vars.N }}{{.Task.Slot}}${N}"}')
    found = read(text.replace("name: web", 'name: "web-{{.Vars.N}}"'), N="3")
    assert (found.metadata.name, found.spec.replicas) == ("web-3", 3)
    assert found.spec.task.env == {"A": "x3{{.Task.Slot}}${N}"}


def test_each_unset_variable_has_one_message_with_its_line():
    text = manifest('replicas: "{{.Vars.N}}"', 'user: "{{.Vars.U | default}}"')
    assert problems(text) == [
        "web.yaml:5: spec.replicas: the variable N is not set; add --var N=VALUE",
        "web.yaml:8: spec.task.user: a variable is written {{.Vars.NAME}}, with no filter",
    ]
    with pytest.raises(InvalidManifest, match='did you mean "TAG"'):
        read(manifest(task='image: "web:{{.Vars.tag}}"'), TAG="1")


PIECES = st.lists(
    st.sampled_from(["{{", "}}", ".Vars.", "A", '"', " ", "\n", ": ", '{{"{{"}}', "{"])
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(PIECES.map("".join))
def test_text_stays_text_in_a_variable_and_when_it_is_escaped(text):
    env = {"GIVEN": "{{.Vars.A}}", "WRITTEN": escaped(text)}
    found = read(json.dumps(document(task={"command": ["run"], "env": env})), A=text)
    assert found.spec.task.env == {"GIVEN": text, "WRITTEN": text}


def test_a_request_has_no_variables():
    (found,) = check_manifests([document(task={"command": ["{{.Vars.A}}"]})])
    assert found.spec.task.command == ("{{.Vars.A}}",)


def test_variables_cannot_grow_a_file_past_the_limit():
    with pytest.raises(InvalidManifest, match=r"limit of 16,777,216 characters.*variables"):
        read(manifest(task=f'user: "{"{{.Vars.A}}" * 10_000}"'), A="x" * 2**20)


def test_a_file_of_variables_keeps_its_values_as_written():
    assert read_mapping("v.yaml", b"TAG: 1.10\nON: no\nNONE:\n") == {
        "TAG": "1.10",
        "ON": "no",
        "NONE": "",
    }
    assert read_mapping("v.json", b'{"N": 3, "GONE": null}') == {"N": "3"}
    with pytest.raises(InvalidManifest, match=r"v\.yaml:2: B: must be a single value"):
        read_mapping("v.yaml", b"A: 1\nB: [hunter2]\n")
