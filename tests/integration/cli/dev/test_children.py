"""Which processes `covey dev` may end."""

import subprocess

from covey.cli.dev.children import ProcessId, end_processes


def test_a_process_that_was_given_a_recorded_pid_is_left_alone():
    with subprocess.Popen(["sleep", "600"]) as unrelated:
        own = ProcessId.of(unrelated.pid)
        end_processes([own._replace(birth="0"), own._replace(boot="earlier")])
        spared = unrelated.poll() is None
        end_processes([own])
    assert spared
