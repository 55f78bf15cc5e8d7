"""The `covey` command. A verb's module is imported only when that verb is used."""

import atexit
import gc
import os
import re
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from covey.cli.exits import Exit, UsageError
from covey.cli.output.text import warn

if TYPE_CHECKING:
    from io import TextIOWrapper

    from cyclopts import App

_GROUPS = "Services", "Jobs", "Inspect", "Cluster", "Tools"
_SERVICES, _JOBS, _INSPECT, _CLUSTER, _TOOLS = _GROUPS

_COMMANDS = (
    ("apply", _SERVICES, "Deploy manifests or Compose files, and wait for the outcome."),
    ("plan", _SERVICES, "Show what an apply would change."),
    ("rollout", _SERVICES, "Follow, pause, promote and undo a service's deployments."),
    ("scale", _SERVICES, "Change how many replicas a service has."),
    ("delete", _SERVICES, "Delete a stack, service, job, node, secret, config or volume."),
    ("secret", _SERVICES, "Set secrets, and rotate the key that encrypts them."),
    ("config", _SERVICES, "Set and show configs."),
    ("run", _JOBS, "Run a job now, or one command in a new task of a service."),
    ("cancel", _JOBS, "Stop a run."),
    ("retry", _JOBS, "Run again the slots of a run that did not succeed."),
    ("job", _JOBS, "Pause and resume a job's schedule."),
    ("status", _INSPECT, "Show the health of every service and job."),
    ("why", _INSPECT, "Explain why a service or a job is not healthy."),
    ("get", _INSPECT, "List services, jobs, runs, tasks, nodes or other objects."),
    ("describe", _INSPECT, "Show one object in detail."),
    ("events", _INSPECT, "Print what has changed, or follow the changes."),
    ("logs", _INSPECT, "Print the output of a service, job, run or task."),
    ("exec", _INSPECT, "Run a command inside a task."),
    ("node", _CLUSTER, "Cordon, drain and label nodes, and add new ones."),
    ("network", _CLUSTER, "Test the network between the nodes."),
    ("region", _CLUSTER, "Connect this region to another, or disconnect them."),
    ("gc", _CLUSTER, "Delete finished tasks now."),
    ("token", _CLUSTER, "Create, list and revoke API tokens."),
    ("login", _CLUSTER, "Save an API's address and a token."),
    ("backup", _CLUSTER, "Save a consistent copy of the region's state."),
    ("restore", _CLUSTER, "Restore a backup into a region with no services."),
    ("init", _CLUSTER, "Generate a control plane's credentials and settings."),
    ("nats-config", _CLUSTER, "Print the authorization block for your own NATS."),
    ("dev", _CLUSTER, "Run a whole cluster on this machine."),
    ("controller", _CLUSTER, "Run controllers."),
    ("api", _CLUSTER, "Run the HTTP API."),
    ("agent", _CLUSTER, "Run a node's agent."),
    ("convert", _TOOLS, "Print the manifests that Compose files become."),
    ("schema", _TOOLS, "Print the manifest's JSON Schema, for editors."),
    ("completion", _TOOLS, "Print a shell's completion script."),
)
"""Each verb is the function or `App` of its name, in the module of its name in `commands`."""

_FOR_DOCKER_VERBS = {
    "up": "`covey apply -f compose.yaml --stack NAME`",
    "deploy": "`covey apply -f FILE`",
    "down": "`covey delete stack NAME`",
    "ps": "`covey status` or `covey get tasks`",
    "stack": "`covey apply -f FILE --stack NAME`, `covey get stacks` or `covey delete stack NAME`",
    "restart": "`covey rollout restart SERVICE`",
    "rollback": "`covey rollout undo SERVICE`",
}


def _version() -> str:
    from importlib.metadata import version

    return f"covey {version('covey')}"


def _build() -> "App":
    from cyclopts import App, Group, Parameter

    groups = {title: Group(title, sort_key=index) for index, title in enumerate(_GROUPS, 1)}
    app = App(
        name="covey",
        help="Keeps services running on a fleet of machines.",
        version=_version,
        default_parameter=Parameter(negative=False),
        result_action="return_value",
        print_error=False,
        exit_on_error=False,
    )
    for name, group, summary in _COMMANDS:
        module = name.replace("-", "_")
        function = f"covey.cli.commands.{module}:{module}"
        app.command(function, name=name, group=groups[group], help=summary)
    return app


def _check_verb(word: str) -> None:
    # The parser would import every verb's module to make this suggestion.
    verbs = [name for name, *_ in _COMMANDS]
    if word in verbs or word in ("-h", "--help", "--version"):
        return
    from covey.schemas.errors import quoted, suggest

    if word.startswith("-"):
        advice = "put flags after the command, as in `covey get jobs -n shop`"
    elif word in ("pause", "resume"):
        advice = f"use `covey job {word} JOB` or `covey rollout {word} SERVICE`"
    elif word in _FOR_DOCKER_VERBS:
        advice = f"use {_FOR_DOCKER_VERBS[word]}"
    else:
        advice = suggest(word, verbs)
    raise UsageError(f"{quoted(word)} is not a command; {advice}")


def _usage_message(message: str, arguments: list[str]) -> str:
    """The parser's error, without guesses that mean something else, as `drain` for `undrain`."""
    from covey.schemas.errors import closest, odd_character

    words = {argument.partition("=")[0] for argument in arguments}

    def if_misspelt(guess: re.Match[str]) -> str:
        return guess[0] if any(closest(word, [guess[1]]) for word in words - {guess[1]}) else ""

    message = re.sub(r' Did you mean "?([\w-]+)"?(?: instead of \S+)?\?', if_misspelt, message)
    message = re.sub(r"^Unused Tokens: \[(.*)\]\.$", r"Too many arguments: \1.", message)
    odd = odd_character(message.replace("\n", ""))
    return f"{message} It has the character {odd}." if odd else message


def _dispatch(arguments: list[str]) -> object:
    # Scripts call `covey status [SERVICE]` in loops, and loading the parser would double its cost.
    if arguments[:1] == ["status"] and len(arguments) <= 2 and not arguments[-1].startswith("-"):
        from covey.cli.output.status import show_status

        return show_status(arguments[1] if arguments[1:] else None)
    from cyclopts import CycloptsError, UnknownCommandError, UnknownOptionError

    try:
        return _build()(arguments)
    except CycloptsError as error:
        warn(_usage_message(str(error), arguments))
        if isinstance(error, UnknownOptionError) and (verb := arguments[0]) in ("exec", "run"):
            warn(f"To pass a flag to your command, put `--` first: `covey {verb} web -- ls -l`.")
        elif isinstance(error, UnknownCommandError) and arguments[0] == "job":
            warn("See also `covey run JOB`, `covey get jobs` and `covey delete job JOB`.")
        return Exit.USAGE


def _run(arguments: list[str]) -> int:
    try:
        if arguments:
            _check_verb(arguments[0])
        outcome = _dispatch(arguments)
        sys.stdout.flush()
    except UsageError as error:
        warn(str(error))
        return Exit.USAGE
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except UnicodeEncodeError as error:
        warn(f'"{error.object}" is not text in the encoding of this locale; try LC_ALL=C.UTF-8')
        return Exit.USAGE
    except BrokenPipeError:
        # Otherwise the interpreter's last flush complains too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.BROKEN_PIPE
    except Exception as error:
        from covey.schemas import CoveyError  # It brings pydantic, so only when needed.

        if not isinstance(error, CoveyError):
            raise
        with suppress(BrokenPipeError):
            sys.stdout.flush()
        warn(str(error))
        return Exit.REFUSED
    return outcome if isinstance(outcome, int) else Exit.YES


def main() -> None:
    # Imports make many objects that last. Scanning them for cycles, while they load and again at
    # exit, would take a sixth of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if sys.stdout:  # It is None when closed.
        # What the encoding lacks is escaped, as Python already does on stderr.
        cast("TextIOWrapper", sys.stdout).reconfigure(errors="backslashreplace")
    sys.exit(int(_run(sys.argv[1:])))
