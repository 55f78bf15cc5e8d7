"""The command, run in this process to save its start-up, against a real cluster or none."""

import io
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from typing import NamedTuple

import pytest

from covey.cli.main import main
from tests.support.cluster.warm import COVEY


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def offline(monkeypatch, capsys, tmp_path):
    """Runs `covey` where it can find no cluster."""
    for name in [name for name in os.environ if name.startswith("COVEY_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.chdir(tmp_path)

    def run(*arguments, input=""):
        monkeypatch.setattr(sys, "argv", ["covey", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(input.encode())))
        with pytest.raises(SystemExit) as ending:
            main()
        return Result(ending.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def covey(offline, cluster, monkeypatch):
    """Runs `covey` against the shared cluster."""
    monkeypatch.setenv("COVEY_CONFIG", cluster.cli_env["COVEY_CONFIG"])
    return offline


@contextmanager
def in_background(cluster, *arguments):
    """The real command as a process, with its output in pipes."""
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COVEY, *arguments], env=cluster.cli_env, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def manifest(name="web", script="exec sleep 600", task=None, labels=None, **spec):
    spec = {"update": {"minHealthy": "0s"}} | spec
    spec["task"] = {"command": ["sh", "-c", script]} | (task or {})
    metadata = {"name": name, "labels": labels or {}}
    return json.dumps(
        {"apiVersion": "covey/v1", "kind": "Service", "metadata": metadata, "spec": spec}
    )


def job(script="true", name="seed", **spec):
    spec["task"] = {"command": ["sh", "-c", script]} | spec.get("task", {})
    return json.dumps(
        {"apiVersion": "covey/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}
    )
