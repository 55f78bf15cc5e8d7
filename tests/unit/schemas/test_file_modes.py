import json

import pytest

from covey.cli.output.formats import as_json, as_yaml
from covey.schemas.base import from_json, to_data, to_json
from covey.schemas.manifest.models.content_use import ContentUse
from covey.schemas.manifest.reader.documents import check_manifests
from covey.schemas.units import format_file_mode, parse_file_mode
from tests.support.manifests import manifest, problem, read, spec_of


def secret(mode):
    return f"secrets: [{{name: key, file: key, mode: {mode}}}]"


@pytest.mark.parametrize(
    ("mode", "spellings"),
    [
        (0o400, ["0400", '"0400"', "0o400", "400", "256"]),
        (0o440, ["0440", "440", "288"]),
        (0o444, ["444", "292"]),
        (0o600, ["600", "384"]),
        (0o644, ["644", "420"]),
        (0o755, ["755", "493"]),
        (0o500, ["0500", "320"]),
        (0, ["0", "0000"]),
    ],
)
def test_a_mode_is_read_as_people_type_it(mode, spellings):
    for written in spellings:
        assert spec_of(task=secret(written)).task.secrets[0].mode == mode, written


@pytest.mark.parametrize(
    ("written", "complaint"),
    [
        ("500", 'ambiguous; write "0500" if it is octal, or "0764"'),
        ("511", 'ambiguous; write "0511" if it is octal, or "0777"'),
        *((text, "not a file mode") for text in ("0800", "389", "04755", "4", "-1", "u+r", "true")),
    ],
)
def test_an_unclear_mode_is_refused(written, complaint):
    assert complaint in problem(manifest(task=secret(written)))


def test_a_variable_has_no_mode():
    found = problem(manifest(task="configs: [{name: a, env: A, mode: 0400}]"))
    assert "configs[0].mode: goes only with a file" in found


def test_every_mode_reads_back_as_stored():
    for mode in range(0o1000):
        use = ContentUse(name="a", file="a", mode=mode)
        assert from_json(ContentUse, to_json(use)).mode == mode
        assert parse_file_mode(format_file_mode(mode)) == mode


@pytest.mark.parametrize("mode", ["0400", "0620", "0500", "0000"])
def test_a_mode_reads_back_as_printed_and_as_sent(mode):
    written = read(manifest(task=secret(mode)))
    data = to_data(written[0])
    assert read(as_yaml(data)) == read(as_json(data)) == written
    assert check_manifests([json.loads(json.dumps(data))]) == written
