"""A command that a user runs inside a task, as the client, the API and the agent speak of it.

All of its state is on the node. Input and output are counted in bytes from their start, so any
request may be repeated, through any copy of the API.
"""

import base64
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from covey.schemas.base import model

ABANDONED_SECONDS = 30
"""The node ends a command that no request has named for this long."""
HOLD_SECONDS = 5
"""The longest that the node keeps a request waiting."""
PAGE_BYTES = 256 * 1024
"""The most input in one request, and the most output in one answer."""
_COMMAND_BYTES = 128 * 1024


def encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


def decode(text: str) -> bytes:
    return base64.b64decode(text, validate=True)


def _check_input(text: str) -> str:
    try:
        size = len(decode(text))
    except ValueError:
        raise ValueError("must be base64") from None
    if size > PAGE_BYTES:
        raise ValueError(f"may hold at most {PAGE_BYTES} bytes; send the rest in another request")
    return text


def _check_command(command: tuple[str, ...]) -> tuple[str, ...]:
    if not (command and command[0]):
        raise ValueError("must name a program")
    if any("\0" in word for word in command):
        raise ValueError("cannot hold a NUL character")
    if sum(len(word.encode()) + 1 for word in command) > _COMMAND_BYTES:
        raise ValueError(f"may hold at most {_COMMAND_BYTES} bytes; send more on stdin")
    return command


@model
class TerminalSize:
    rows: Annotated[int, Field(ge=1, le=65535)]
    columns: Annotated[int, Field(ge=1, le=65535)]


@model
class ExecCommand:
    """It starts with the first request that names its id, so repeating this never runs it twice."""

    type: Literal["command"] = "command"
    command: Annotated[tuple[str, ...], AfterValidator(_check_command)]
    sidecar: str | None = None
    terminal: TerminalSize | None = None
    """With a terminal, all output is stdout."""


@model
class ExecAttach:
    """In place of a command: the streams of an interactive task's main program."""

    type: Literal["attach"] = "attach"


@model
class ExecInput:
    """An empty one only says that the client is still there."""

    type: Literal["input"] = "input"
    offset: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Where in the input `data` begins."""
    data: Annotated[str, AfterValidator(_check_input)] = ""
    end: bool = False
    """The input ends after `data`."""
    terminal: TerminalSize | None = None
    resizes: Annotated[int, Field(ge=1, lt=2**63)] = 1
    """Which change of size `terminal` is, so that a late request cannot undo a newer one."""


@model
class ExecRead:
    type: Literal["read"] = "read"
    offset: int
    """All output before this has arrived, and the node may forget it."""
    wait: float


@model
class ExecEnd:
    type: Literal["end"] = "end"


ExecStep = ExecCommand | ExecAttach | ExecInput | ExecRead | ExecEnd


@model
class ExecQuery:
    task: str
    """Its uid. An id means nothing to any other task."""
    id: str = ""
    step: Annotated[ExecStep, Field(discriminator="type")]


@model
class ExecOutput:
    stream: Literal["stdout", "stderr"]
    data: str
    """In base64."""


@model
class ExecState:
    id: str
    started: bool = False
    input_offset: int = 0
    """How much input the node has taken."""
    input_closed: bool = False
    output: tuple[ExecOutput, ...] = ()
    """For a read: what follows its offset."""
    exit_code: int | None = None
    """For a read: set when no output follows this."""


@model
class ExecRefusal:
    refused: str
    unknown: bool = False
    """The node has no such command for the task."""
