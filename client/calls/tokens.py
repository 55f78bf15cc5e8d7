"""The calls for tokens."""

from collections.abc import Iterable
from datetime import timedelta

from covey.client.paths import segment
from covey.client.transport import Calls
from covey.schemas.api.core import ObjectList
from covey.schemas.base import to_data
from covey.schemas.objects.token import Identity, IssuedToken, Role, Token, TokenRequest


class TokenCalls(Calls):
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
