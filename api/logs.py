"""A task's output, fetched from its node through the dispatcher."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from ..bus import subjects
from ..bus.errors import Unavailable
from ..schemas import Task, TaskState
from ..schemas.base import from_json, to_json
from ..schemas.protocol import LogPage, LogQuery, NodeLogQuery
from .documents import answer
from .inputs import Name, ObjectName, Parameters, ThisRegion
from .objects import find
from .openapi import shapes

router = APIRouter(prefix="/v1")

_TIMEOUT_SECONDS = 8


class LogParameters(Parameters):
    cursor: str | None = Field(default=None, max_length=256, description="From the page before.")
    tail: int | None = Field(
        default=None, ge=0, le=10**9, description="Without a cursor, start this far from the end."
    )


@router.get("/namespaces/{namespace}/tasks/{name}/logs", openapi_extra=shapes(LogPage))
async def get_logs(
    region: ThisRegion, namespace: Name, name: ObjectName, query: Annotated[LogParameters, Query()]
) -> Response:
    """One page of lines. To follow a task, keep asking with the latest cursor."""
    task = find(await region.fresh(), Task, namespace, name)
    if task.node is None or task.status.state is TaskState.ASSIGNED:
        return answer(LogPage(cursor=query.cursor))
    wanted = LogQuery(uid=task.metadata.uid, cursor=query.cursor, tail=query.tail)
    request = to_json(NodeLogQuery(node=task.node, query=wanted))
    failure = f"cannot get the logs of {name} from {task.node}"
    try:
        reply = await region.bus.messenger.request(
            subjects.node_logs(region.name), request, _TIMEOUT_SECONDS
        )
    except Unavailable as error:
        raise Unavailable(f"{failure}, through the dispatcher: {error}") from error
    page = from_json(LogPage, reply)
    if page.error:
        raise Unavailable(f"{failure}: {page.error}")
    return answer(page)
