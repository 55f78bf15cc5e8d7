"""Progress on a real terminal."""

import os
import pty
import select
import subprocess
from contextlib import suppress

from tests.support.cli.command import manifest
from tests.support.cluster.warm import COVEY

HIDE_CURSOR, SHOW_CURSOR, ERASE_LINE = b"\x1b[?25l", b"\x1b[?25h", b"\x1b[2K"


def read_until(terminal, wanted):
    seen = b""
    with suppress(OSError):  # The command has ended.
        while wanted not in seen and select.select([terminal], [], [], 60)[0]:
            seen += os.read(terminal, 65536)
    assert wanted in seen
    return seen


def test_progress_is_redrawn_as_plain_text_and_leaves_stderr_and_the_cursor_alone(
    cluster, tmp_path
):
    path = tmp_path / "web.json"
    path.write_text(manifest(placement={"constraints": ["node.labels.zone == [red]x"]}))
    terminal, other_end = pty.openpty()
    env = cluster.cli_env | {"TERM": "xterm", "COLUMNS": "300"}
    command = [*COVEY, "apply", "-f", path]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": other_end, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=env, **pipes) as process:
        os.close(other_end)
        try:
            assert HIDE_CURSOR in read_until(terminal, b"[red]x")
            read_until(terminal, ERASE_LINE)
            cluster.request("POST", "/v1/namespaces/default/services/web/rollout/abort")
            assert b"aborted" not in read_until(terminal, SHOW_CURSOR)
            assert b"It was aborted" in process.communicate(timeout=60)[1]
            assert process.returncode == 3
        finally:
            process.kill()
            os.close(terminal)
