"""How either driver describes the end of a program, a check or a user's command."""

import signal

NOT_RUNNING = "the task is not running"
NO_CONSOLE = "its streams are gone: another client took them, or none came in time"
KILLED = 137
"""The exit code after SIGKILL."""


def exit_code(status: int) -> int:
    """A status is an exit code, or minus the number of the signal that ended the process."""
    return status if status >= 0 else 128 - status


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with code {status}"
    try:
        return f"killed by {signal.Signals(-status).name}"
    except ValueError:
        return f"killed by signal {-status}"


def describe_failure(status: int, output: str) -> str:
    return ": ".join(filter(None, (describe_exit(status), last_line(output))))


def last_line(output: str) -> str:
    return output.strip().rpartition("\n")[2][:200]
