"""The examples' own tests, run as a user would: in another folder, with none of our settings."""

import shutil
import subprocess
import sys

import psutil
import pytest

from tests.support.cluster.dev import clean_environment
from tests.support.paths import ROOT

EXAMPLES = ROOT / "examples"


@pytest.mark.timeout(420)
def test_the_examples_pass_their_tests_and_leave_no_process(tmp_path):
    for name in ("autoscaler", "notifier"):
        shutil.copytree(EXAMPLES / name, tmp_path / name, ignore=shutil.ignore_patterns("__*"))
    env = {k: v for k, v in clean_environment().items() if not k.startswith("PYTEST_")}
    command = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path / 'tmp'}"]
    result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "2 passed" in result.stdout
    commands = (" ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"]))
    assert [line for line in commands if f"{tmp_path}/" in line] == []


def test_only_the_fixtures_need_pytest():
    code = (
        "import sys, covey.controllers, covey.schemas; assert 'httpx2' not in sys.modules\n"
        "import covey.client; from covey.controllers import Controller, run\n"
        "assert not {'pytest', 'redis', 'nats'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-P", "-c", code], check=True)
