"""`covey run`."""

from functools import partial
from typing import Annotated

from cyclopts import Parameter

from covey.cli.config import connect
from covey.cli.exits import UsageError, checking_flag
from covey.cli.foreground.start import start_run
from covey.cli.options import Namespace, Region
from covey.cli.output.terminal import window_size
from covey.cli.output.text import warn
from covey.cli.task_lookup import find_named
from covey.cli.wait.loop import Deadline
from covey.cli.wait.target import WaitTarget
from covey.schemas import Job, Service
from covey.schemas.errors import quoted
from covey.schemas.names import check_variable_name
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.objects.run import Interactive


async def run(
    name: str,
    /,
    *command: str,
    detach: Annotated[bool, Parameter(name=["--detach", "-d"])] = False,
    stdin: Annotated[bool, Parameter(name=["--stdin", "-i"])] = False,
    tty: Annotated[bool, Parameter(name=["--tty", "-t"])] = False,
    env: Annotated[list[str] | None, Parameter(name=["--env", "-e"], json_list=False)] = None,
    image: str | None = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    region: Region = None,
) -> int:
    """Run a job, or one command in a new task. Print its output, and exit with its code.

    Ctrl-C cancels the run.

    Args:
        name: A job, or a service whose image, environment and secrets the command gets.
        command: The program and its arguments, after `--`. No shell reads them.
        detach: Print the run's name, and do not wait.
        stdin: Send stdin to the program.
        tty: Give the program a terminal.
        env: A variable to set, as KEY=VALUE. May be repeated.
        image: Use this image instead.
    """
    if detach and (stdin or tty):
        raise UsageError("-i and -t connect the run to this command, so cannot go with --detach")
    variables = dict(map(_variable, env or ()))
    rows, columns = window_size()
    streams = Interactive(stdin=stdin, tty=tty, rows=rows, columns=columns)
    async with connect(region) as client:
        kinds: list[type[Job | Service]] = [Service, Job] if command else [Job, Service]
        found = await find_named(client, namespace, name, kinds)
        target = WaitTarget(client, namespace, name, found.metadata.uid, Deadline(), region)
        if isinstance(found, Service):
            if not command:
                example = target.covey("run", name, then=("--", "ls", "-l"))
                raise UsageError(f"{name} is a service, so give a command to run, as in {example}")
            if volumes := ", ".join(sorted(found.spec.task.volume_names)):
                warn(
                    f"{target.label}: the command runs without the service's volumes ({volumes}). "
                    f"To reach them, use {target.covey('exec', name)}."
                )
        start = partial(
            client.run,
            type(found),
            name,
            command,
            namespace=namespace,
            env=variables,
            image=image,
            interactive=streams if stdin or tty else None,
        )
        return await start_run(target, start, detach=detach)


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"--env: {quoted(text)} has no value; write KEY=VALUE")
    with checking_flag("--env"):
        return check_variable_name(name), value
