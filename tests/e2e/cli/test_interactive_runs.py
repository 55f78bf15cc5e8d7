"""`covey run -i` and `-it` on a real cluster."""

import random
import subprocess

from tests.support.cli.terminal import on_a_terminal, resize_interrupt_and_exit
from tests.support.cluster.warm import COVEY
from tests.support.cluster.workloads import deploy


def test_streams_pass_as_bytes_and_the_exit_code_is_the_programs(cluster, program):
    deploy(cluster, program(env={"WHO": "web"}))
    data = random.Random(1).randbytes(2_000_000)
    result = subprocess.run(
        [*COVEY, "run", "web", "-i", "--", "sh", "-c", "cat; echo I am $WHO >&2; exit 42"],
        env=cluster.cli_env,
        input=data,
        capture_output=True,
        timeout=120,
        check=False,
    )
    assert (result.returncode, b"I am web\n" in result.stderr) == (42, True), result.stderr
    assert result.stdout == data
    assert cluster.covey("run", "web", "-i", "--", "echo", "hi").stdout == "hi\n"


def test_a_shell_on_a_terminal(cluster, program):
    deploy(cluster, program())
    with on_a_terminal(cluster, "run", "web", "-it", "-e", "PS1=ready>", "--", "sh") as terminal:
        terminal.expect("ready>")
        resize_interrupt_and_exit(terminal)
