"""What `covey dev` and the process commands decide before they start anything."""

import os
import sys

import pytest

from covey.cli.main import main


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("dev --regions east,west,east", 2, "--regions: east is named twice"),
        ("dev --regions east,west --port 65535", 2, "2 regions need as many ports"),
        ("dev --regions East", 2, '--regions: "East" is not a valid name'),
        ("dev --node-timeout 15", 2, '--node-timeout: "15" is not a duration'),
        ("dev --node-timeout 10ms", 2, "--node-timeout: must be at least 1s"),
        ("dev --node-memory lots", 2, '--node-memory: "lots" is not a size'),
        ("dev --nodes -1", 2, "--nodes"),
        ("dev --port 70000", 2, "--port"),
        ("dev --dir /dev/null/dev", 1, "cannot use /dev/null/dev: Not a directory"),
        ("controller shceduler", 2, 'did you mean "scheduler"?'),
        ("controller", 2, "dispatcher"),
        ("api", 1, "COVEY_ADMIN_TOKEN"),
    ],
)
def test_bad_arguments_are_explained(arguments, code, message, monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.delenv("COVEY_ADMIN_TOKEN", raising=False)
    monkeypatch.setattr(sys, "argv", ["covey", *arguments.split()])
    with pytest.raises(SystemExit) as ending:
        main()
    assert ending.value.code == code
    assert message in capsys.readouterr().err
    assert os.listdir(tmp_path) == []
