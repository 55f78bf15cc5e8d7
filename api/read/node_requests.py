"""Reaching inside a task: asking its node, through the dispatcher."""

from fastapi import HTTPException

from covey.api.context import ApiContext
from covey.bus.cache.view import View
from covey.bus.errors import Unavailable
from covey.bus.messaging import subjects
from covey.schemas import ServiceVersion, Task
from covey.schemas.base import json_reader, to_json
from covey.schemas.errors import quoted
from covey.schemas.protocol import LogPage, NodeAnswer, NodeQuery, OrderedNodeAnswer, RelayedQuery

_TIMEOUT_SECONDS = 8
"""Longer than a node holds a request."""


def check_sidecar(view: View, task: Task, sidecar: str | None) -> None:
    version = view.get(ServiceVersion, task.version_key)
    if sidecar is None or version is None or sidecar in version.spec.task.programs:
        return
    known = ", ".join(filter(None, version.spec.task.programs)) or "none"
    problem = f"task {task.metadata.name} has no sidecar {quoted(sidecar)}; it has {known}"
    raise HTTPException(400, problem)


async def ask_node(context: ApiContext, node: str, query: NodeQuery, failure: str) -> NodeAnswer:
    """`failure` opens the error's text, if there is no answer."""
    request = to_json(RelayedQuery(node=node, query=query))
    if len(request) > context.bus.messenger.max_payload:
        raise HTTPException(413, f"{failure}: the request is over NATS's max_payload")
    try:
        reply = await context.bus.messenger.request(
            subjects.node_queries(context.region), request, _TIMEOUT_SECONDS
        )
    except Unavailable as error:
        raise Unavailable(f"{failure}, through the dispatcher: {error}") from error
    answer: NodeAnswer = json_reader(OrderedNodeAnswer)(reply)
    if isinstance(answer, LogPage) and answer.error:
        raise Unavailable(f"{failure}: {answer.error}")
    return answer
