"""The calls that decide which machines may join."""

from ..schemas.api import JoinTokenAnswer
from ..schemas.joining import NodeInvitationAnswer
from .client import Client


class JoiningClient(Client):
    async def node_invitation(self) -> str:
        """What `covey agent --join` takes."""
        answer = await self._transport.request(NodeInvitationAnswer, "GET", "/v1/node-invitation")
        return answer.invitation

    async def rotate_join_token(self) -> str:
        """The new token. Earlier ones admit no more machines, and joined nodes are unaffected."""
        answer = await self._transport.request(JoinTokenAnswer, "POST", "/v1/join-token/rotate")
        return answer.token
