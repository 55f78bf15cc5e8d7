"""Finding the runner of a directory."""

import os

from covey.agent.drivers.process.runner.control import runner_pid
from covey.agent.drivers.shared.system import process_table


def test_a_reused_pid_is_not_taken_for_the_runner(tmp_path):
    (tmp_path / "runner").mkdir()
    (tmp_path / "runner/pid").write_text(f"{os.getpid()} 1 {process_table().boot()}")
    assert runner_pid(tmp_path) is None
