"""Testing the network now, by asking the nodes through the dispatcher."""

import asyncio
import secrets
from collections.abc import Mapping
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from covey.api.auth.access import requires
from covey.api.context import ApiContext
from covey.api.read.node_requests import ask_node
from covey.api.read.objects import find
from covey.api.server.inputs import Context, NodeName, Parameters
from covey.bus.errors import Unavailable
from covey.controllers.domain.alarms import refuse_if_store_lost
from covey.controllers.domain.network_health.diagnosis import Answers, diagnose
from covey.controllers.domain.network_health.fleet import Fleet
from covey.schemas import Node
from covey.schemas.api.network import NetworkCheck, NetworkQuery, NodeCheck
from covey.schemas.objects.kind_info import Access

router = APIRouter(prefix="/v1")

_ANSWER_SECONDS = 4


class CheckQuery(Parameters):
    node: list[NodeName] = Field(
        default=[], description="Only the pairs that include this node. May be repeated."
    )


@router.get("/network/check")
@requires(Access.READ_ALL)
async def check_network(context: Context, query: Annotated[CheckQuery, Query()]) -> NetworkCheck:
    """Test every pair of nodes with small and full-size packets, and explain what fails."""
    view = await context.fresh()
    refuse_if_store_lost(view)  # With no nodes to ask, all would seem well.
    named = {find(view, Node, None, name).metadata.name for name in query.node}
    fleet, check = Fleet.of(view), secrets.token_hex(8)
    asked = [name for name in fleet.mesh if name in named or not named]
    pings = await _ask(context, dict.fromkeys(asked, NetworkQuery(check=check)))
    tried = pings.paths_to_try(fleet)
    queries = {name: NetworkQuery(check=check, paths=tuple(peers)) for name, peers in tried.items()}
    return diagnose(fleet, named, pings, await _ask(context, queries))


async def _ask(context: ApiContext, queries: Mapping[str, NetworkQuery]) -> Answers:
    async def ask(node: str) -> NodeCheck | str:
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                answer = await ask_node(context, node, queries[node], "asking it failed")
        except TimeoutError:
            return f"its agent did not answer within {_ANSWER_SECONDS} s"
        except Unavailable as error:
            return str(error).removeprefix("asking it failed: ").replace(f"node {node} ", "it ")
        return answer if isinstance(answer, NodeCheck) else "its agent gave another kind of answer"

    answers = dict(zip(queries, await asyncio.gather(*map(ask, queries)), strict=True))
    return Answers(
        {node: each for node, each in answers.items() if isinstance(each, NodeCheck)},
        {node: each for node, each in answers.items() if isinstance(each, str)},
    )
