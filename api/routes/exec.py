"""Commands that users run inside tasks. The API keeps nothing of them, so any copy will do."""

from typing import Annotated

import structlog
from fastapi import APIRouter, HTTPException, Path, Query, Request
from pydantic import Field

from covey.api.auth.access import requires
from covey.api.auth.caller import caller
from covey.api.context import ApiContext
from covey.api.read.node_requests import ask_node, check_sidecar
from covey.api.read.objects import find
from covey.api.server.inputs import Context, Name, ObjectName, Parameters, read_model
from covey.api.server.openapi import request_body
from covey.schemas import Task, TaskState
from covey.schemas.api.exec import (
    HOLD_SECONDS,
    ExecAttach,
    ExecCommand,
    ExecEnd,
    ExecInput,
    ExecQuery,
    ExecRead,
    ExecRefusal,
    ExecState,
    ExecStep,
)
from covey.schemas.objects.kind_info import Access

log = structlog.get_logger()

router = APIRouter(prefix="/v1/namespaces/{namespace}/tasks/{name}/exec")

Id = Annotated[str, Path(pattern=r"^[a-z0-9]{1,64}$")]


class ReadParameters(Parameters):
    offset: int = Field(
        default=0, ge=0, lt=2**63, description="How many bytes of output have arrived so far."
    )
    wait: float = Field(
        default=HOLD_SECONDS,
        ge=0,
        le=HOLD_SECONDS,
        description="The most seconds to wait for more.",
    )


@router.post("", openapi_extra=request_body(ExecCommand))
@requires(Access.DEPLOY)
async def create_exec(
    context: Context, namespace: Name, name: ObjectName, request: Request
) -> ExecState:
    """Prepare a command. It starts with the first request for its output or input."""
    command = await read_model(request, ExecCommand)
    # Not the command itself, whose arguments may hold secrets.
    log.info("asked for an exec", by=caller().name, task=f"{namespace}/{name}")
    return await _relay(context, namespace, name, "", command)


@router.post("/attach")
@requires(Access.DEPLOY)
async def attach_to_task(context: Context, namespace: Name, name: ObjectName) -> ExecState:
    """Prepare to use the streams of an interactive run's main program, as those of a command."""
    log.info("asked to attach", by=caller().name, task=f"{namespace}/{name}")
    return await _relay(context, namespace, name, "", ExecAttach())


@router.get("/{id}/output")
@requires(Access.DEPLOY)
async def read_exec_output(
    context: Context,
    namespace: Name,
    name: ObjectName,
    id: Id,
    query: Annotated[ReadParameters, Query()],
) -> ExecState:
    """The output after `offset`, and with the last of it the exit code."""
    read = ExecRead(offset=query.offset, wait=query.wait)
    return await _relay(context, namespace, name, id, read)


@router.post("/{id}/input", openapi_extra=request_body(ExecInput))
@requires(Access.DEPLOY)
async def write_exec_input(
    context: Context, namespace: Name, name: ObjectName, id: Id, request: Request
) -> ExecState:
    """Send input or a terminal's size. Send again whatever lies beyond the `inputOffset`."""
    given = await read_model(request, ExecInput, optional=True)
    return await _relay(context, namespace, name, id, given)


@router.delete("/{id}")
@requires(Access.DEPLOY)
async def end_exec(context: Context, namespace: Name, name: ObjectName, id: Id) -> ExecState:
    """End the command if it still runs, and forget it."""
    return await _relay(context, namespace, name, id, ExecEnd())


async def _relay(
    context: ApiContext, namespace: str, name: str, id: str, step: ExecStep
) -> ExecState:
    view = await context.fresh()
    task = find(view, Task, namespace, name)
    # Once a command has begun, its last output can be read even if the task has ended.
    beginning = isinstance(step, ExecCommand)
    started = task.status.state.step >= TaskState.STARTING.step
    if task.node is None or not started or (beginning and task.finished):
        problem = f"its state is {task.status.state}, not running"
        action = "attach to" if isinstance(step, ExecAttach) else "run the command in"
        raise HTTPException(409, f"cannot {action} {name}: {problem}")
    if beginning:
        check_sidecar(view, task, step.sidecar)
    query = ExecQuery(task=task.metadata.uid, id=id, step=step)
    state = await ask_node(context, task.node, query, f"cannot reach {name} on {task.node}")
    if isinstance(state, ExecRefusal):
        raise HTTPException(404 if state.unknown else 409, f"{name}: {state.refused}")
    assert isinstance(state, ExecState)
    return state
