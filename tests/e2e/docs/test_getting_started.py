"""Runs docs/getting-started.md, as a reader would type it."""

import os
import shlex
import signal
import subprocess
import sysconfig
from contextlib import closing

import pytest

from tests.support.cluster.dev import Cluster, clean_environment, show_logs_on_failure
from tests.support.paths import ROOT
from tests.support.shop.customer import copy_example
from tests.support.transcript import CTRL_C, Reader, steps
from tests.support.waiting import eventually

PAGE = (ROOT / "docs/getting-started.md").read_text()
SCRIPTS = sysconfig.get_path("scripts")
REPEATABLE = ("covey logs ",)
"""These show what a program does a moment after the command before, which no reader outruns."""


def part(first, end):
    return steps(PAGE[PAGE.index(f"## {first}\n") : PAGE.index(f"## {end}\n")])


# The section before these installs Covey, which .ci/try-install covers.
START, *SET_UP = part("Start a cluster", "Deploy a Compose file")
COMPOSE = part("Deploy a Compose file", "Run a plain program")
PLAIN = part("Run a plain program", "Clean up")
CLEAN_UP = part("Clean up", "Next")


class FirstTerminal(Cluster):
    """The page's own `covey dev` command, on free ports."""

    def __init__(self, env):
        directory = env["XDG_STATE_HOME"] / "covey/dev"
        directory.parent.mkdir(parents=True)
        super().__init__(directory, env={name: str(env[name]) for name in env}, cold=True)

    def arguments(self):
        program, *arguments = shlex.split(START.command)
        assert program == "covey"
        return [*arguments, "--port", "0"]


def follow(route, home, env, output, interrupt, under=()):
    """`output` and `interrupt` are the first terminal's. `under` runs the second's shell."""
    reader, place = Reader(), home / "working-directory"
    copy_example(home / "checkout/examples")
    place.write_text(str(home / "checkout"))

    def typed(command):
        script = f"cd \"$(cat {place})\"; trap 'pwd >{place}' EXIT\n{reader.types(command)}"
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        command = [*under, "bash", "-c", script]
        done = subprocess.run(command, env=env, stderr=subprocess.STDOUT, text=True, **streams)
        return done.returncode, done.stdout

    eventually(lambda: "dashboard" in output(), 150)
    banner = output()
    assert reader.sees(START.output, banner), banner
    assert CTRL_C in [step.command for step in route]
    for step in route:
        if step.command.startswith(REPEATABLE):
            eventually(lambda step=step: typed(step.command)[1])
        if step.command == CTRL_C:
            code, said = interrupt(), output().removeprefix(banner)
        else:
            code, said = typed(step.command)
        story = f"$ {step.command}\n{said}\nThe page shows:\n{step.output}"
        assert code == step.exit_code, story
        assert reader.sees(step.output, said), story

    assert not (home / ".local/state/covey/dev").exists()
    assert not (home / "covey-tutorial").exists()


def test_a_reader_without_docker(request, tmp_path):
    env = {
        "HOME": tmp_path,
        "XDG_STATE_HOME": tmp_path / ".local/state",
        "XDG_CONFIG_HOME": tmp_path / ".config",
        "PATH": os.pathsep.join([SCRIPTS, os.environ["PATH"]]),
        "COVEY_DOCKER_SOCKET": "off",
        "no_proxy": "127.0.0.1",
    }
    with closing(FirstTerminal(env)) as dev:
        show_logs_on_failure(request, dev)
        dev.start()
        route, env = [*SET_UP, *PLAIN, *CLEAN_UP], clean_environment() | dev.env
        follow(route, tmp_path, env, dev.output, lambda: dev.stop(signal.SIGINT))


@pytest.mark.timeout(600)
def test_a_reader_with_docker(laptop):
    def interrupt():
        return laptop.stop("dev", signal.SIGINT)

    laptop.env["PATH"] = os.pathsep.join([SCRIPTS, laptop.env["PATH"]])
    laptop.start_covey("dev", *shlex.split(START.command)[1:])
    route, home = [*SET_UP, *COMPOSE, *PLAIN, *CLEAN_UP], laptop.directory
    follow(route, home, laptop.env, lambda: laptop.log("dev"), interrupt, laptop.command())
