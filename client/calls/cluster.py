"""The calls that administer a cluster: its nodes, its leases and its tokens."""

from collections.abc import Iterable, Mapping
from datetime import timedelta

from covey.client.paths import path_of, segment
from covey.client.transport import Calls
from covey.schemas import Availability, Node
from covey.schemas.api.core import (
    AvailabilityRequest,
    JoinTokenAnswer,
    NodeInvitationAnswer,
    ObjectList,
)
from covey.schemas.api.leases import LEASE_HEADER, LeaseAnswer, LeaseVerb
from covey.schemas.api.network import NetworkCheck
from covey.schemas.base import to_data
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.objects.token import Identity, IssuedToken, Role, Token, TokenRequest
from covey.schemas.units import format_duration


class ClusterCalls(Calls):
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

    async def check_network(self, *nodes: str) -> NetworkCheck:
        """Test every pair of nodes now, or only the pairs that include one of `nodes`."""
        query = {"node": list(nodes)}
        return await self._transport.request(
            NetworkCheck, "GET", "/v1/network/check", query=query, held=10
        )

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

    async def lease(
        self,
        verb: LeaseVerb,
        name: str,
        holder: str,
        *,
        duration: timedelta = timedelta(seconds=6),
        namespace: str = DEFAULT_NAMESPACE,
    ) -> bool:
        """Whether `holder` has the lease afterwards. `covey.controllers.run` does this for you."""
        path = f"/v1/namespaces/{segment(namespace)}/leases/{segment(name)}/{segment(verb)}"
        body = {"holder": holder, "duration": format_duration(duration)}
        return (await self._transport.request(LeaseAnswer, "POST", path, body=body)).held

    def fence(self, name: str, holder: str, *, namespace: str = DEFAULT_NAMESPACE) -> None:
        """From now on, this client's writes raise `Conflict` unless `holder` has the lease."""
        headers = self._transport._http.headers  # pyright: ignore[reportPrivateUsage]
        headers[LEASE_HEADER] = f"{namespace}/{name} {holder}"

    async def whoami(self) -> Identity:
        return await self._transport.request(Identity, "GET", "/v1/whoami")

    async def create_token(
        self,
        name: str,
        role: Role,
        *,
        namespaces: Iterable[str] = (),
        regions: Iterable[str] = (),
        expires_in: timedelta | None = None,
    ) -> IssuedToken:
        """Its text cannot be had again. It reaches other regions only if they are in `regions`."""
        asked = TokenRequest(
            name=name,
            role=role,
            namespaces=tuple(namespaces),
            regions=tuple(regions),
            expires_in=expires_in,
        )
        return await self._transport.request(IssuedToken, "POST", "/v1/tokens", body=to_data(asked))

    async def tokens(self) -> list[Token]:
        return (await self._transport.request(ObjectList[Token], "GET", "/v1/tokens")).items

    async def revoke_token(self, name: str) -> Token:
        return await self._transport.request(Token, "DELETE", f"/v1/tokens/{segment(name)}")
