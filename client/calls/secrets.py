"""The calls for secrets and configs. `get`, `list` and `delete` take them like any other kind."""

import base64

from covey.client.errors import Invalid
from covey.client.paths import path_of
from covey.client.transport import Calls
from covey.schemas import Config, Secret
from covey.schemas.api.core import MAX_WAIT_SECONDS
from covey.schemas.api.secrets import ContentSet, ContentUser, ContentUsers, KeyRotation, Value
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.objects.secrets import MAX_VALUE_BYTES, TOO_LARGE


class SecretCalls(Calls):
    async def set_secret(
        self,
        name: str,
        value: bytes | str,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        allow_empty: bool = False,
    ) -> ContentSet:
        """The answer names the deployments that a change begins. It does not wait for them."""
        return await self._set(path_of(Secret, namespace, name), value, allow_empty)

    async def set_config(
        self,
        name: str,
        value: bytes | str,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        allow_empty: bool = False,
    ) -> ContentSet:
        return await self._set(path_of(Config, namespace, name), value, allow_empty)

    async def config_value(self, name: str, *, namespace: str = DEFAULT_NAMESPACE) -> bytes:
        path = f"{path_of(Config, namespace, name)}/value"
        return base64.b64decode((await self._transport.request(Value, "GET", path)).base64 or "")

    async def users_of(
        self, kind: type[Secret | Config], name: str, *, namespace: str = DEFAULT_NAMESPACE
    ) -> list[ContentUser]:
        path = f"{path_of(kind, namespace, name)}/users"
        return list((await self._transport.request(ContentUsers, "GET", path)).items)

    async def rotate_secrets_key(self) -> KeyRotation:
        """Encrypt every stored secret with the first key of the API's COVEY_SECRETS_KEY."""
        path = "/v1/secrets/rotate-key"
        return await self._transport.request(KeyRotation, "POST", path, held=MAX_WAIT_SECONDS)

    async def _set(self, path: str, value: bytes | str, allow_empty: bool) -> ContentSet:
        data = value.encode() if isinstance(value, str) else value
        if len(data) > MAX_VALUE_BYTES:
            raise Invalid(TOO_LARGE, 413)
        query = {"allowEmpty": allow_empty or None}
        body = {"base64": base64.b64encode(data).decode()}
        return await self._transport.request(
            ContentSet, "PUT", path, query=query, body=body, held=MAX_WAIT_SECONDS
        )
