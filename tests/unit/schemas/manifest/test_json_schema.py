import json
import re

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from covey.cli.commands.schema import schema
from covey.schemas.base import to_data
from covey.schemas.manifest.json_schema import manifest_schema
from covey.schemas.manifest.problems import InvalidManifest
from covey.schemas.manifest.reader.documents import read_manifests
from tests.support.manifests import HEAD
from tests.support.paths import ROOT

VALIDATOR = Draft7Validator(manifest_schema())


def faults(text):
    documents = YAML(typ="safe", pure=True).load_all(text)
    return [error.message for document in documents for error in VALIDATOR.iter_errors(document)]


def read(text):
    return read_manifests([("test.yaml", text.encode())])


def test_the_published_schema_is_current(capsys):
    schema()
    published = (ROOT / "docs/reference/manifest.schema.json").read_text()
    assert capsys.readouterr().out == published, (
        "run: covey schema > docs/reference/manifest.schema.json"
    )
    Draft7Validator.check_schema(json.loads(published))


def test_every_field_has_a_description():
    for name, definition in manifest_schema()["definitions"].items():
        for field, described in definition["properties"].items():
            assert described.get("description"), f"give {name}.{field} a docstring"


def test_every_example_is_valid_as_written_and_as_served():
    texts = [path.read_text() for path in ROOT.glob("examples/**/*.yaml")]
    texts += re.findall(
        r"```yaml\n(.*?)```", (ROOT / "docs/reference/manifest.md").read_text(), re.DOTALL
    )
    texts = [text for text in texts if "covey/v1" in text]
    assert len(texts) > 6
    for text in texts:
        assert faults(text) == [], text
        for manifest in read(text):
            VALIDATOR.validate(to_data(manifest))


@pytest.mark.parametrize(
    "rest",
    [
        "spec: {task: {command: sleep 1, env: {PORT: 80, DEBUG: true, GONE: }}}",
        "spec: {replicas: '3', task: {command: [sleep, 1], ports: {http: }, check: {tcp: yes}}}",
        "spec: {task: {command: true, stop: {signal: 15, grace: 1m 30s, delay: 0}, check: }}",
        "spec: {task: {command: a, resources: {cpu: 500m, memory: 1.5 GiB}, disk: 1073741824}}",
        "spec: {mode: , task: {command: a, sidecars: {b: {command: b}}}, update: {deadline: .5h}}",
        "spec: {task: {command: a}}\nstatus: {ready: 1}\nx-shared: [1]\n---\n",
    ],
)
def test_what_the_reader_accepts_is_valid(rest):
    assert read(HEAD + rest)
    assert faults(HEAD + rest) == []


@pytest.mark.parametrize(
    "text",
    [
        HEAD,
        HEAD + "spec:",
        HEAD + "spec: {task: {command: a}}\nextra: 1",
        HEAD + "spec: {replica: 2, task: {command: a}}",
        HEAD + "spec: {replicas: many, task: {command: a}}",
        HEAD + "spec: {replicas: -1, task: {command: a}}",
        HEAD + "spec: {task: {command: a, ports: {a: {host: 65536}}}}",
        HEAD + "spec: {mode: everywhere, task: {command: a}}",
        HEAD + "spec: {task: {command: a, stop: {grace: 10}}}",
        HEAD + "spec: {task: {command: a, stop: {grace: soon}}}",
        HEAD + "spec: {task: {command: a, limits: {memory: lots}}}",
        HEAD + "spec: {task: {command: a, sidecars: {b: {command: b, ports: {}}}}}",
        HEAD.replace("web", "Web") + "spec: {task: {command: a}}",
        "items: [{metadata: {name: web}, spec: {task: {command: a}}}]",
    ],
)
def test_mistakes_are_refused_by_both(text):
    with pytest.raises(InvalidManifest):
        read(text)
    assert faults(text)
