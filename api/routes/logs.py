"""A task's output, fetched from its node through the dispatcher."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import AwareDatetime, Field

from covey.api.read.node_requests import ask_node, check_sidecar
from covey.api.routes.objects import find
from covey.api.server.inputs import Context, Name, ObjectName, Parameters
from covey.api.server.openapi import shapes
from covey.api.server.responses import json_response
from covey.schemas import Task, TaskState
from covey.schemas.protocol import LogPage, LogQuery

router = APIRouter(prefix="/v1")


class LogParameters(Parameters):
    cursor: str | None = Field(default=None, max_length=256, description="From the page before.")
    tail: int | None = Field(
        default=None, ge=0, le=10**9, description="Without a cursor, start this far from the end."
    )
    since: AwareDatetime | None = Field(
        default=None, description="Without a cursor, leave out earlier lines."
    )
    sidecar: Name | None = Field(default=None, description="Instead of the main program.")


@router.get("/namespaces/{namespace}/tasks/{name}/logs", openapi_extra=shapes(LogPage))
async def get_logs(
    context: Context, namespace: Name, name: ObjectName, query: Annotated[LogParameters, Query()]
) -> Response:
    """One page of lines. To follow a task, keep asking with the latest cursor."""
    view = await context.fresh()
    task = find(view, Task, namespace, name)
    check_sidecar(view, task, query.sidecar)
    if task.node is None or task.status.state is TaskState.ASSIGNED:
        return json_response(LogPage(cursor=query.cursor))
    wanted = LogQuery(uid=task.metadata.uid, **query.model_dump())
    failure = f"cannot get the logs of {name} from {task.node}"
    return json_response(await ask_node(context, task.node, wanted, failure))
