"""Running Compose on docker-compose.yml."""

import os
import shutil
import subprocess

import pytest

from tests.support.cluster.dev import clean_environment
from tests.support.paths import ROOT

TIMEOUT = 300


def find_compose():
    for command in (["docker-compose"], ["docker", "compose"]):
        if shutil.which(command[0]):
            version = subprocess.run([*command, "version"], capture_output=True, text=True)
            if version.stdout.startswith("Docker Compose"):  # Version 1 spells it otherwise.
                return command
    pytest.skip("needs Docker Compose 2 or later")


def compose(*arguments, settings, input=""):
    """Only `settings` count: not the developer's variables, .env or override file."""
    files = ("--file", ROOT / "docker-compose.yml", "--env-file", os.devnull)
    done = subprocess.run(
        [*find_compose(), *files, *arguments],
        env=clean_environment() | settings,
        input=input,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert done.returncode == 0, f"{arguments}:\n{done.stdout}{done.stderr}"
    return done.stdout
