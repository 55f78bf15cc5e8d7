"""What a task is made from, and its output, which its node gives through the dispatcher."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import AwareDatetime, Field

from covey.api.auth.access import requires
from covey.api.read.last_lines import last_lines
from covey.api.read.node_requests import ask_node, check_sidecar
from covey.api.read.objects import find
from covey.api.server.inputs import Context, Name, ObjectName, Parameters
from covey.controllers.domain.template_specs import template_spec
from covey.schemas import Task, TaskState, TaskTemplate
from covey.schemas.api.findings import LastLines
from covey.schemas.objects.kind_info import Access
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


@router.get("/namespaces/{namespace}/tasks/{name}/logs")
@requires(Access.READ)
async def get_logs(
    context: Context, namespace: Name, name: ObjectName, query: Annotated[LogParameters, Query()]
) -> LogPage:
    """One page of lines. To follow a task, keep asking with the latest cursor."""
    view = await context.fresh()
    task = find(view, Task, namespace, name)
    check_sidecar(view, task, query.sidecar)
    if task.node is None or task.status.state is TaskState.ASSIGNED:
        return LogPage(cursor=query.cursor)
    wanted = LogQuery(uid=task.metadata.uid, **query.model_dump())
    failure = f"cannot get the logs of {name} from {task.node}"
    page = await ask_node(context, task.node, wanted, failure)
    assert isinstance(page, LogPage)
    return page


@router.get("/namespaces/{namespace}/tasks/{name}/last-lines")
@requires(Access.READ)
async def get_last_lines(context: Context, namespace: Name, name: ObjectName) -> LastLines:
    """The end of each stream. If the node does not answer soon, `outputProblem` says so."""
    return await last_lines(context, find(await context.fresh(), Task, namespace, name))


@router.get("/namespaces/{namespace}/tasks/{name}/template")
@requires(Access.READ)
async def get_task_template(context: Context, namespace: Name, name: ObjectName) -> TaskTemplate:
    """`spec.task` of the version that the task has."""
    view = await context.fresh()
    return template_spec(view, find(view, Task, namespace, name)).task
