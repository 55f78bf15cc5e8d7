"""Which API the command talks to."""

import json

import pytest

from covey.cli.config import Target, default_dev_dir, find_target, read_client_file
from covey.schemas import CoveyError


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


def test_a_path_that_json_escaped_is_read_whole(tmp_path):
    ca, file = str(tmp_path / "\U0001f426 é" / "ca.crt"), tmp_path / "client.yaml"
    file.write_text(json.dumps({"regions": {"east": {"url": "https://a", "token": "t", "ca": ca}}}))
    assert read_client_file(file)["east"].ca_file == ca
