"""How either driver describes the end of a check or of a user's command."""

NOT_RUNNING = "the task is not running"
KILLED = 137
"""The exit code after SIGKILL."""


def with_last_line(failure: str, output: str) -> str:
    return f"{failure}: {line}" if (line := last_line(output)) else failure


def last_line(output: str) -> str:
    return output.strip().rpartition("\n")[2][:200]
