"""`covey exec`."""

import asyncio
import os
import signal
from typing import Annotated

from cyclopts import Parameter

from covey.cli.config import connect
from covey.cli.exits import Exit, UsageError
from covey.cli.options import Namespace, Region
from covey.cli.output.terminal import (
    STDERR,
    STDIN,
    STDOUT,
    choose_mode,
    in_background,
    relay,
    window_size,
)
from covey.cli.output.text import warn
from covey.cli.task_lookup import current_tasks, find_named, tasks_of
from covey.client import Client
from covey.common.background import first_to_end
from covey.schemas import CoveyError, Run, Service, Task, TaskState
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


async def exec(
    name: str,
    /,
    *command: str,
    stdin: Annotated[bool | None, Parameter(name=["--stdin", "-i"], negative="--no-stdin")] = None,
    tty: Annotated[bool | None, Parameter(name=["--tty", "-t"], negative="--no-tty")] = None,
    sidecar: str | None = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    region: Region = None,
) -> int:
    """Run a command inside a task, and exit with its code.

    Args:
        name: A task. Or a service, job or run, one of whose running tasks is chosen.
        command: The program and its arguments, after `--`. No shell reads them.
        stdin: Send stdin to the command. The default, unless stdin is a terminal and stdout is not.
        tty: Give the command a terminal. By default it gets one if no stream is redirected.
        sidecar: Run it in this sidecar instead of the main program.
    """
    if not command:
        raise UsageError(f"give a command to run, as in `covey exec {name} -- sh`")
    if stdin is None and in_background():
        stdin = False
    mode = choose_mode(stdin, tty, set(filter(os.isatty, (STDIN, STDOUT, STDERR))))
    code: int = Exit.REFUSED

    async def run() -> None:
        nonlocal code
        async with connect(region) as client:
            task = await _choose_task(client, namespace, name)
            size = window_size() if mode.terminal else None
            running = client.exec(
                task, command, namespace=namespace, sidecar=sidecar, terminal=size
            )
            code = await relay(running, mode)

    def stop(number: int) -> None:
        nonlocal code
        code = 128 + number
        signalled.set()

    signalled = asyncio.Event()
    for number in _ENDING_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            asyncio.get_running_loop().add_signal_handler(number, stop, number)
    await first_to_end(run(), signalled.wait())
    return code


async def _choose_task(client: Client, namespace: str, name: str) -> str:
    found = await find_named(client, namespace, name)
    if isinstance(found, Task):
        return name
    tasks = current_tasks(await tasks_of(client, namespace, found))
    running = [t for t in tasks if t.status.state is TaskState.RUNNING and not t.status.lost]
    if not running:
        scope = "" if namespace == DEFAULT_NAMESPACE else f" -n {namespace}"
        advice = f"`covey why {name}{scope}` says why"
        if not isinstance(found, Service):
            job = found.spec.job if isinstance(found, Run) else name
            advice = f"`covey run {job}{scope} -- COMMAND` starts a new one"
        raise CoveyError(f"{name} has no running task; {advice}")
    chosen = min(running, key=lambda task: (not task.serving, not task.wanted)).metadata.name
    if len(running) > 1 and os.isatty(STDERR):
        warn(f"Using {chosen}, one of {len(running)} running tasks.")
    return chosen
