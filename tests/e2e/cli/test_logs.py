"""`covey logs` on a real cluster."""

import subprocess

from tests.support.cli.terminal import on_a_terminal
from tests.support.cluster.warm import COVEY
from tests.support.cluster.workloads import deploy
from tests.support.waiting import eventually, until

_UNTIL_TOLD = (
    'cd "$COVEY_TASK_DIR"; echo one; until [ -e go ]; do sleep 0.1; done; echo two; '
    "until [ -e end ]; do sleep 0.1; done; echo three; exit 1"
)


async def test_logs_are_followed_filtered_and_kept_for_the_previous_task(cluster, client, program):
    sidecars = {"side": program("echo beside; exec sleep 600")}
    task = deploy(cluster, program(_UNTIL_TOLD, sidecars=sidecars), restart={"delay": "100ms"})

    async def tell(word):
        async with client.exec(task, ["sh", "-c", f': > "$COVEY_TASK_DIR/{word}"']) as execution:
            assert [piece async for piece in execution.output()] == []

    async def beside():
        return (await client.logs(task, sidecar="side")).lines

    def logs(*arguments):
        return cluster.covey("logs", *arguments).stdout.splitlines()

    await until(beside)
    assert logs("web", "--sidecar", "side") == ["beside"]
    assert "No earlier task" in cluster.covey("logs", "web", "--previous").stderr
    command = [*COVEY, "logs", "-f", task]
    with subprocess.Popen(command, env=cluster.cli_env, stdout=subprocess.PIPE) as following:
        try:
            assert following.stdout.readline() == b"one\n"
            await tell("go")
            assert following.stdout.readline() == b"two\n"
            await tell("end")
            assert following.communicate(timeout=60)[0] == b"three\n"
        finally:
            following.kill()

    [successor] = eventually(lambda: cluster.running("web"))
    assert logs("web", "--previous", "--tail", 1) == ["three"]
    stamped = logs(successor["metadata"]["name"], "-p", "--since", "1h", "--timestamps")
    times, texts = zip(*map(str.split, stamped), strict=True)
    assert texts == ("one", "two", "three")
    assert logs(task, "--since", times[1]) == ["two", "three"]

    mistyped = cluster.covey("logs", "-f", "web", "--sidecar", "sid", check=False)
    assert (mistyped.returncode, "it has side" in mistyped.stderr) == (1, True)


def test_a_pipe_gets_the_bytes_and_a_terminal_gets_no_control_codes(cluster, program):
    script = "head -c 40000 /dev/zero | tr '\\0' x; printf '\\r\\n\\033[31m\\033[2J\\rend'"
    cluster.apply("web", task=program(script), restart={"when": "never"})
    expected = b"x" * 40000 + b"\r\n\x1b[31m\x1b[2J\rend"

    def piped():
        command = [*COVEY, "logs", "web"]
        return subprocess.run(command, env=cluster.cli_env, capture_output=True).stdout

    eventually(lambda: piped().endswith(b"end"), timeout=90)
    assert piped() == expected
    with on_a_terminal(cluster, "logs", "web", "--tail", "1") as terminal:
        terminal.expect("end\r\n")
        assert terminal.screen == rb"\x1b[2J\rend" + b"\r\n"
