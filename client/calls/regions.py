"""The calls that join regions, and follow and act on a rollout across them."""

from covey.client.paths import path_of, segment
from covey.client.transport import Calls
from covey.schemas import Service
from covey.schemas.api.regions import RegionalRollout, RolloutAction
from covey.schemas.base import to_data
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.objects.region import Invitation, Region


class RegionCalls(Calls):
    async def regional_rollout(
        self,
        service: str,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        after: int | None = None,
        wait: float = 0,
    ) -> RegionalRollout:
        """The newest multi-region rollout or deletion. `NotFound` for a service of one region.

        The answer is held for up to `wait` seconds while its `revision` is `after`.
        """
        path = f"{path_of(Service, namespace, service)}/regions"
        query = {"after": after, "wait": wait}
        return await self._transport.request(RegionalRollout, "GET", path, query=query, held=wait)

    async def steer_regions(
        self,
        verb: RolloutAction,
        service: str,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        only_region: str | None = None,
    ) -> RegionalRollout:
        """Act on a multi-region rollout everywhere, or in `only_region`, which `skip` needs.

        An undo or restart in one region makes a deployment and no rollout. To follow that, call
        `undo` or `restart` with `only_region` instead.
        """
        path = f"{path_of(Service, namespace, service)}/regions/{segment(verb)}"
        query = {"onlyRegion": only_region}
        return await self._transport.request(RegionalRollout, "POST", path, query=query)

    async def invitation(self) -> Invitation:
        """What another region's `add_region` takes. It holds credentials."""
        return await self._transport.request(Invitation, "GET", "/v1/invitation")

    async def add_region(self, invitation: Invitation) -> Region:
        """Two regions are joined once each has added the other."""
        path = path_of(Region, "", invitation.name)
        return await self._transport.request(Region, "PUT", path, body=to_data(invitation))

    async def remove_region(self, name: str, *, force: bool = False) -> Region:
        """With `force`, even if it has not confirmed the deletion of a service."""
        path, query = path_of(Region, "", name), {"force": force or None}
        return await self._transport.request(Region, "DELETE", path, query=query)
