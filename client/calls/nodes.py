"""The calls that maintain nodes, and decide which machines may join."""

from collections.abc import Mapping
from datetime import timedelta

from covey.client.paths import path_of
from covey.client.transport import Calls
from covey.schemas import Availability, Node
from covey.schemas.api.core import AvailabilityRequest, JoinTokenAnswer, NodeInvitationAnswer
from covey.schemas.base import to_data


class NodeCalls(Calls):
    async def set_availability(
        self, node: str, availability: Availability, *, deadline: timedelta | None = None
    ) -> Node:
        """Cordon, uncordon or drain a node. It does not wait for a drain."""
        path = f"{path_of(Node, '', node)}/availability"
        body = to_data(AvailabilityRequest(availability=availability, deadline=deadline))
        return await self._transport.request(Node, "PUT", path, body=body)

    async def label_node(self, node: str, labels: Mapping[str, str | None]) -> Node:
        """Set labels, and remove those given as None. Others stay."""
        path = f"{path_of(Node, '', node)}/labels"
        return await self._transport.request(Node, "PATCH", path, body={"labels": dict(labels)})

    async def join_token(self) -> str:
        return (await self._transport.request(JoinTokenAnswer, "GET", "/v1/join-token")).token

    async def node_invitation(self) -> str:
        """What `covey agent --join` takes."""
        answer = await self._transport.request(NodeInvitationAnswer, "GET", "/v1/node-invitation")
        return answer.invitation

    async def rotate_join_token(self) -> str:
        """The new token. Earlier ones admit no more machines, and joined nodes are unaffected."""
        answer = await self._transport.request(JoinTokenAnswer, "POST", "/v1/join-token/rotate")
        return answer.token
