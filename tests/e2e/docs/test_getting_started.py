"""Runs docs/getting-started.md, as a reader would type it."""

import os
import shlex
import signal
import subprocess
import sysconfig
from contextlib import closing

from tests.support.cluster.dev import Cluster, clean_environment, show_logs_on_failure
from tests.support.paths import ROOT
from tests.support.transcript import CTRL_C, Reader, steps
from tests.support.waiting import eventually

PAGE = (ROOT / "docs/getting-started.md").read_text()


class FirstTerminal(Cluster):
    """The page's own `covey dev` command, on free ports."""

    def __init__(self, command, env):
        directory = env["XDG_STATE_HOME"] / "covey/dev"
        directory.parent.mkdir(parents=True)
        super().__init__(directory, env={name: str(env[name]) for name in env}, cold=True)
        self._command = command

    def arguments(self):
        program, *arguments = shlex.split(self._command)
        assert program == "covey"
        return [*arguments, "--port", "0"]


def test_every_command_exits_and_prints_as_the_page_shows(request, tmp_path):
    home, directory = tmp_path / "home", tmp_path / "work"
    directory.mkdir()
    env = {
        "HOME": home,
        "XDG_STATE_HOME": home / ".local/state",
        "XDG_CONFIG_HOME": home / ".config",
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
        "no_proxy": "127.0.0.1",
    }
    # The section before this one installs Covey, which .ci/try-install covers.
    start, *rest = steps(PAGE[PAGE.index("## Start a cluster") :])
    assert CTRL_C in [step.command for step in rest]
    reader = Reader()

    with closing(FirstTerminal(start.command, env)) as cluster:
        show_logs_on_failure(request, cluster)
        cluster.start()
        eventually(lambda: "dashboard" in cluster.output())
        banner = cluster.output()
        assert reader.sees(start.output, banner), banner

        for step in rest:
            if step.command == CTRL_C:
                code, output = cluster.stop(signal.SIGINT), cluster.output().removeprefix(banner)
            else:
                result = subprocess.run(
                    ["bash", "-c", reader.types(step.command)],
                    cwd=directory,
                    env=clean_environment() | cluster.env,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                )
                code, output = result.returncode, result.stdout
            story = f"$ {step.command}\n{output}\nThe page shows:\n{step.output}"
            assert code == step.exit_code, story
            assert reader.sees(step.output, output), story

    assert not cluster.directory.exists()
    assert list(directory.iterdir()) == []
