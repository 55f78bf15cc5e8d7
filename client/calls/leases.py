"""The calls for leader election."""

from datetime import timedelta

from covey.client.paths import segment
from covey.client.transport import Calls
from covey.schemas.api.leases import LEASE_HEADER, LeaseAnswer, LeaseVerb
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.units import format_duration


class LeaseCalls(Calls):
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
