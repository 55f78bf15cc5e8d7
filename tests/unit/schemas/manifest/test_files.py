import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from covey.schemas import Metadata, Service
from covey.schemas.base import to_data
from covey.schemas.manifest.problems import InvalidManifest
from covey.schemas.manifest.reader.documents import check_manifests, decode_json, read_manifests
from covey.schemas.objects.kinds import to_document
from covey.schemas.objects.service import Rollout
from tests.support.manifests import HEAD, WEB, manifest, problem, problems, read, refusal, spec_of

WEB_DATA = to_data(read(WEB)[0])
WEB_JSON = json.dumps(WEB_DATA, indent=2)

SAVED_FORMS = {
    "crlf": WEB.replace("\n", "\r\n"),
    "cr": WEB.replace("\n", "\r"),
    "bom": WEB.encode("utf-8-sig"),
    "utf-16": WEB.encode("utf-16"),
    "utf-16 without a mark": WEB.encode("utf-16-be"),
    "utf-32": WEB.encode("utf-32"),
    "empty documents": f"# top\n---\n---\n{WEB}...\n---\n# end\n",
    "directive": f"%YAML 1.1\n---\n{WEB}",
    "trailing tabs": WEB.replace("\n", "\t\n\t\n"),
    "tab after a colon": WEB.replace(": ", ":\t"),
    "quoted number": WEB.replace("replicas: 3", "replicas: '3'"),
    "json": WEB_JSON,
    "json with tabs": json.dumps(WEB_DATA, indent="\t"),
    "json with comments": "// web\n" + WEB_JSON.replace('"-m",', '"-m", // a\n /* b */'),
    "json with a trailing comma": WEB_JSON[:-1] + ",}",
    "json list": json.dumps([WEB_DATA]),
    "flow yaml that opens like json": WEB_JSON.replace('"Service"', "Service"),
    "json between markers": f"{WEB_JSON}\n---\n",
}


@pytest.mark.parametrize("name", ["web.yaml", "web", "stdin"])
@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_file_means_the_same_however_it_was_saved(form, name):
    assert read(SAVED_FORMS[form], name) == read(WEB)


def test_joined_files_are_all_read():
    other = WEB.replace("name: web", "name: api")
    assert len(read(f"\ufeff{WEB}---\n\ufeff{other}")) == 2
    assert len(read(WEB_JSON + "\n" + WEB_JSON.replace('"web"', '"api"'), "all.json")) == 2


@pytest.mark.parametrize("typed", ["no", "0755", "1.10", "22:22", "1e3", "null", "~", "2001-01-01"])
def test_yaml_scalars_stay_as_typed(typed):
    task = spec_of(command=f"[echo, {typed}]", task=f"env: {{A: {typed}}}").task
    assert (task.command[1], task.env["A"]) == (typed, typed)


def test_a_variable_without_a_value_is_empty():
    assert spec_of(task="env:\n      A:\n      B: ''").task.env == {"A": "", "B": ""}
    assert spec_of(task="env: {A: , B: ''}").task.env == {"A": "", "B": ""}


def test_json_scalars_stay_as_typed_in_files_and_requests():
    body = WEB_JSON.replace('"8080"', r'1.10, "B": true, "C": null, "D": "\ud83d\ude00"').encode()
    for (found,) in (read(body), read(b"---\n" + body), check_manifests([decode_json(body)])):
        assert found.spec.task.env.items() >= {("PORT", "1.10"), ("B", "true"), ("D", "😀")}
    assert "C" not in check_manifests([decode_json(body)])[0].spec.task.env


def test_own_keys_win_over_merged_ones_and_earlier_merges_over_later():
    anchors = "x-a: &a {A: a, B: a}\nx-b: &b {B: b, C: b}\n"
    (found,) = read(anchors + manifest(task="env: {A: own, <<: [*a, *b]}"))
    assert found.spec.task.env == {"A": "own", "B": "a", "C": "b"}


def test_a_mistake_in_a_merged_mapping_is_reported_where_it_is_written():
    text = "x-a: &a\n  grase: 1s\n" + manifest(task="stop: {<<: *a}")
    assert problem(text).startswith("web.yaml:2: spec.task.stop.grase:")


def test_a_served_service_can_be_applied_again():
    (web,) = read(WEB)
    now = datetime.now(UTC)
    metadata = Metadata(**to_data(web.metadata), uid="u", revision=4, generation=2, created_at=now)
    rollout = Rollout(version=1, deployment="web-1")
    served = to_document(Service(metadata=metadata, spec=web.spec, rollout=rollout))
    for data in (served, {"items": [served], "continue": None}):
        assert check_manifests([data]) == read(json.dumps(data)) == [web]
        assert read("---\n" + json.dumps(data)) == [web]


def test_every_problem_of_every_file_is_reported_at_once():
    first = manifest("replcas: 2", "check: {tcp: true}") + "---\na: [\n---\n" + manifest()
    second = WEB_JSON.replace('"replicas": 3', '"replicas": -1').replace('"web"', '"api"')
    with pytest.raises(InvalidManifest) as caught:
        read_manifests([("a.yaml", first.encode()), ("b.json", second.encode())])
    assert [(p.file, p.line, p.document, p.path) for p in caught.value.problems] == [
        ("a.yaml", 5, 0, "spec.replcas"),
        ("a.yaml", 8, 0, "spec.task.check"),
        ("a.yaml", 10, 1, ""),
        ("a.yaml", 14, 2, "metadata.name"),
        ("b.json", 13, 0, "spec.replicas"),
    ]
    lines = str(caught.value).splitlines()
    assert lines[0] == 'a.yaml:5: spec.replcas: unknown field; did you mean "replicas"?'
    assert lines[3].endswith("the service default/web is also defined at a.yaml:3")


def test_a_request_passes_the_same_rules_without_lines():
    with pytest.raises(InvalidManifest) as caught:
        check_manifests([WEB_DATA, WEB_DATA | {"api_version": "covey/v1"}])
    assert [(p.document, str(p)) for p in caught.value.problems] == [
        (1, 'api_version: unknown field; did you mean "apiVersion"?'),
        (1, "metadata.name: the service default/web is also defined at document 0"),
    ]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "web.yaml: no manifests found"),
        ("hello", ':1: must be a mapping, not "hello"'),
        (WEB.replace("  replicas", "\treplicas"), ":7: not valid YAML: indent with spaces"),
        (WEB.replace("  task:", " task:"), ":8: not valid YAML: this line does not fit"),
        (WEB.replace("8080", '"8080'), ":11: not valid YAML"),
        (WEB.replace("8080", "a: b"), ":11: not valid YAML: put quotes"),
        (WEB.replace("8080", "{{.Task.Slot}}"), ":11: spec.task.env.PORT: put quotes"),
        (WEB.replace("8080", "{{.Task.Slot}}0"), ":11: not valid YAML: put quotes"),
        (WEB.replace("8080", "\x1b"), ":11: not valid YAML: the control character U+001B"),
        (WEB.replace("8080", "!secret x"), ":11: spec.task.env.PORT: a value that starts with !"),
        (WEB.replace("8080", "*port"), ":11: *NAME needs a complete &NAME"),
        (WEB.replace("8080", "&a [*a]"), ":11: *NAME needs a complete &NAME"),
        (WEB.replace("8080", '"\\UFFFFFFFF"'), "not valid YAML"),
        (WEB + "  replicas: 4\n", ":16: spec.replicas: is given twice; the first is on line 7"),
        (WEB.encode("latin-1"), ":5: is not valid UTF-8"),
        (manifest(task="env: {HOSTS: a,b}"), ":8: spec.task.env.b: has no value"),
        (WEB_JSON.replace('"Service",', '"Service"'), ":4: not valid JSON: expecting ','"),
        (WEB_JSON.replace('"kind"', '"kind": "Service", "kind"'), ":3: kind: is given twice"),
        ("apiVersion: apps/v1\nkind: Deployment\nspec: {a: b}", ":2: kind: only a Service"),
        (WEB.replace("kind: Service\n", ""), 'kind: is required; add "kind: Service"'),
        (WEB.replace("kind: ", "kind:\u00a0"), ":2: not valid YAML: the line has a no-break"),
        (WEB.replace(": ", ":\u00a0", 1), ":1: not valid YAML: the line has a no-break"),
        (f"```yaml\n{WEB}```", ":1: not valid YAML: remove the Markdown fence"),
        (HEAD, ":1: spec: is required"),
        ("items: 3", ":1: items: must be a list"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_broken_file_gets_one_message_that_names_the_cause(content, expected):
    assert expected in problem(content)


def test_a_json_file_is_held_to_json():
    line = WEB_JSON.partition("0.5")[0].count("\n") + 1
    assert f":{line}: not valid JSON: NaN" in problem(WEB_JSON.replace("0.5", "NaN"), "web.json")


def test_a_repeated_key_in_a_list_is_blamed_on_its_manifest():
    twice = WEB_JSON.replace('"web"', '"api", "name": "db"')
    (found,) = refusal(f'{{"items": [{WEB_JSON}, {twice}]}}').problems
    assert (found.document, found.path) == (1, "metadata.name")


def test_messages_cannot_act_on_a_terminal_or_flood_it():
    found = problems(manifest(f'"\\e[2J\\n": 1\n  mode: "\\e{"x" * 5000}"'), "\x1b\udc80.yaml")
    assert len(found) == 2
    assert all(line.isprintable() and len(line) < 300 for line in found)


@pytest.mark.parametrize(
    "body", [b"", b"{} {}", b'{"a": 1, "a": 2}', b"[NaN]", b"[1,]", b"\xff", b"9" * 5000], ids=len
)
def test_a_request_body_is_one_strict_json_value(body):
    with pytest.raises(InvalidManifest):
        decode_json(body)


def test_ruamel_is_loaded_only_for_yaml():
    script = (
        "import sys; from covey.schemas.manifest.reader.documents import read_manifests;"
        "read_manifests([('-', sys.stdin.buffer.read())]); print('ruamel.yaml' in sys.modules)"
    )
    for text, loaded in ((WEB_JSON, b"False\n"), (WEB, b"True\n")):
        assert (
            subprocess.check_output([sys.executable, "-c", script], input=text.encode()) == loaded
        )


def test_yaml_loads_from_a_file_that_is_named_as_json():
    assert read(WEB, "web.json") == read(WEB)
