import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from covey.cli.config import Target, default_dev_dir, find_target
from covey.cli.output.formats import as_yaml
from covey.schemas import CoveyError
from tests.support.cli.fixtures import manifest


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("aply", 'did you mean "apply"'),
        ("get taks", 'did you mean "tasks"'),
        ("get tasks -o xml", "xml"),
        ("get tasks web -l a=b", "leave out the name"),
        ("apply", "--file"),
        ("apply -f x --detatch", "--detatch"),
        ("apply -f x --timeout 5", "not a duration"),
        ("scale web 2.5", "whole number"),
        ("scale web -1", "whole number"),
        ("logs web --tail=-1", "tail"),
        ("exec web ls -l", "put `--` first"),
        ("delete task x", "only services"),
        ("node drain node-1 --deadline 5", "--deadline"),
        ("node label node-1 zone", "KEY=VALUE"),
    ],
)
def test_wrong_usage_exits_2(offline, arguments, complaint):
    result = offline(*arguments.split())
    assert (result.code, result.out) == (2, "")
    assert complaint in result.err


def test_apply_reports_every_bad_file_without_a_cluster(offline, tmp_path):
    for folder in ("app", "empty"):
        (tmp_path / folder).mkdir()
    (tmp_path / "app/notes.txt").write_text("not a manifest")
    (tmp_path / "app/good.json").write_text(manifest("good"))
    (tmp_path / "app/web.yaml").write_text(
        "apiVersion: covey/v1\nkind: Service\nmetadata: {name: web}\n"
        "spec:\n  replcas: 2\n  task: {command: [x]}\n"
    )
    result = offline("apply", "-f", "app", "-f", "missing.yaml", "-f", "empty")
    assert result.code == 1
    assert result.err.splitlines() == [
        "missing.yaml: cannot be read: No such file or directory",
        "empty: holds no .yaml, .yml or .json files",
        'app/web.yaml:5: spec.replcas: unknown field; did you mean "replicas"?',
    ]


def test_no_cluster_and_an_unreachable_one_exit_1(offline, monkeypatch, free_port):
    missing = offline("status")
    assert missing.code == 1
    assert "covey dev" in missing.err
    url = f"http://127.0.0.1:{free_port()}"
    monkeypatch.setenv("COVEY_URL", url)
    monkeypatch.setenv("COVEY_TOKEN", "token")
    assert offline("status") == (1, "", f"cannot reach the API at {url}: connection refused\n")


def test_the_api_comes_from_the_url_then_the_config_then_dev(offline, monkeypatch, tmp_path):
    default_dev_dir().mkdir(parents=True)
    dev = {"regions": {"local": {"url": "http://dev", "token": "d"}}}
    (default_dev_dir() / "client.yaml").write_text(json.dumps(dev))
    assert find_target() == Target("http://dev", "d")

    config = tmp_path / "client.yaml"
    config.write_text("regions:\n  west: {url: w, token: 0123}\n  east: {url: e, token: no}\n")
    monkeypatch.setenv("COVEY_CONFIG", str(config))
    assert (find_target(), find_target("east")) == (Target("w", "0123"), Target("e", "no"))
    with pytest.raises(CoveyError, match='did you mean "east"'):
        find_target("eas")

    monkeypatch.setenv("COVEY_URL", "http://named")
    with pytest.raises(CoveyError, match="COVEY_TOKEN"):
        find_target()
    monkeypatch.setenv("COVEY_TOKEN", "t")
    assert find_target() == Target("http://named", "t")


@pytest.mark.parametrize("text", ["", "[]", "regions: {}", "regions: {a: {token: hunter2", "\0"])
def test_a_broken_client_file_is_named_and_not_quoted(offline, monkeypatch, tmp_path, text):
    (tmp_path / "client.yaml").write_text(text)
    monkeypatch.setenv("COVEY_CONFIG", "client.yaml")
    result = offline("status")
    assert result.code == 1
    assert result.err.startswith("client.yaml")
    assert "hunter2" not in result.err


LOOKALIKES = ["no", "On", "~", "null", "1.10", "0755", "22:22", "1e3", "2030-01-01", "=", "", "1m"]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text() | st.sampled_from(LOOKALIKES), max_size=5))
def test_yaml_output_keeps_strings_and_holds_no_control_characters(words):
    data = {"words": words + LOOKALIKES, "keys": dict.fromkeys(words, 1)}
    text = as_yaml(data)
    assert text.replace("\n", "").isprintable()
    for version in ("1.1", "1.2"):
        assert YAML(typ="safe", pure=True).load(f"%YAML {version}\n---\n{text}") == data


def test_status_loads_none_of_the_slow_libraries():
    code = "import sys, covey.cli.main, covey.cli.commands.status; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert "covey.cli.commands.status" in loaded
    assert not {"pydantic", "httpx2", "rich", "ruamel.yaml", "fastapi", "redis"} & set(loaded)
