"""`covey exec` on a real cluster."""

import random
import signal
import subprocess

import pytest

from covey.client import Conflict, Invalid, NotFound
from tests.support.cli.terminal import on_a_terminal, resize_interrupt_and_exit
from tests.support.cluster.warm import COVEY
from tests.support.cluster.workloads import deploy
from tests.support.waiting import eventually


def test_streams_pass_as_bytes_and_the_exit_code_is_the_commands(cluster, program):
    side = program(env={"WHO": "side"})
    deploy(cluster, program(env={"WHO": "main"}, sidecars={"side": side}))
    data = random.Random(1).randbytes(2_000_000)
    script = ["sh", "-c", 'cat; echo "$WHO" "$@" >&2; exit 42', "sh", "--help", "-t", "[1]", ""]
    result = subprocess.run(
        [*COVEY, "exec", "web", "--", *script],
        env=cluster.cli_env,
        input=data,
        capture_output=True,
        timeout=120,
        check=False,
    )
    assert (result.returncode, result.stderr) == (42, b"main --help -t [1] \n")
    assert result.stdout == data
    in_sidecar = cluster.covey("exec", "web", "--sidecar", "side", "--", "sh", "-c", "echo $WHO")
    assert in_sidecar.stdout == "side\n"


def test_a_shell_on_a_terminal(cluster, program):
    task = deploy(cluster, program())
    with on_a_terminal(cluster, "exec", task, "--", "env", "PS1=ready>", "sh") as terminal:
        terminal.expect("ready>")
        terminal.type("stty si")
        terminal.expect("stty si")
        terminal.type("ze\r")
        terminal.expect("31 101")

        resize_interrupt_and_exit(terminal)


def test_a_signal_restores_the_terminal_and_ends_the_command(cluster, program):
    task = deploy(cluster, program())
    script = 'echo $$ > "$COVEY_TASK_DIR/pid"; echo begun; exec sleep 600'
    with on_a_terminal(cluster, "exec", "-it", task, "--", "sh", "-c", script) as terminal:
        terminal.expect("begun")
        terminal.process.terminate()
        assert terminal.process.wait(60) == 128 + signal.SIGTERM
    wait = 'pid=$(cat "$COVEY_TASK_DIR/pid") && while kill -0 $pid; do sleep 0.1; done'
    cluster.covey("exec", task, "--", "sh", "-c", wait)


async def test_what_cannot_be_run_is_explained(cluster, client):
    task = deploy(cluster, {"command": ["sleep", "600"]})
    other = deploy(cluster, {"command": ["sleep", "600"]}, "other")
    for error, message, name, command, options in [
        (NotFound, "no task", task, ["true"], {"namespace": "elsewhere"}),
        (Invalid, 'no sidecar "side"; it has none', task, ["true"], {"sidecar": "side"}),
        (Invalid, "must name a program", task, [], {}),
        (Invalid, "NUL", task, ["a\0b"], {}),
        (Invalid, "rows", task, ["true"], {"terminal": (0, 80)}),
    ]:
        with pytest.raises(error, match=message):
            async with client.exec(name, command, **options):
                pass

    tasks = "/v1/namespaces/default/tasks"
    id = cluster.request("POST", f"{tasks}/{task}/exec", json={"command": ["cat"]})["id"]
    assert cluster.http.get(f"{tasks}/{other}/exec/{id}/output").status_code == 404
    garbled = cluster.http.post(f"{tasks}/{task}/exec/{id}/input", json={"data": "é"})
    assert garbled.json()["error"]["message"] == "data: must be base64"
    cluster.http.delete(f"{tasks}/{task}/exec/{id}")

    cluster.apply("once", task={"command": ["false"]}, restart={"when": "never"})
    [ended] = eventually(lambda: [t for t in cluster.tasks("once") if t["status"]["finishedAt"]])
    with pytest.raises(Conflict, match="failed, not running"):
        async with client.exec(ended["metadata"]["name"], ["true"]):
            pass
    refused = cluster.covey("exec", "once", "--", "true", check=False)
    assert (refused.returncode, "no running task" in refused.stderr) == (1, True)
