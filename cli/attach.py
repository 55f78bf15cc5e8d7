"""Connects this process's standard streams to the main program of an interactive run."""

from covey.cli.output.terminal import Mode, relay
from covey.client import Client
from covey.schemas import Task
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE


async def attach(client: Client, task: Task, *, tty: bool, stdin: bool = True) -> None:
    """Return once the program's output has ended. Cancelling this hangs up on the program."""
    if task.finished and task.status.exit_code is None:
        return  # It never started, or its node has lost it.
    name, namespace = task.metadata.name, task.metadata.namespace or DEFAULT_NAMESPACE
    await relay(client.attach(name, namespace=namespace), Mode(stdin, tty))
