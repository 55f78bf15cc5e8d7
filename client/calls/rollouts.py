"""The calls that pause, promote, undo and otherwise act on a service's deployments."""

from covey.client.paths import path_of
from covey.client.transport import Calls
from covey.schemas import Deployment, Service
from covey.schemas.api.core import History, VersionRecord
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE


class RolloutCalls(Calls):
    async def pause(self, service: str, *, namespace: str = DEFAULT_NAMESPACE) -> Deployment:
        """Like the next five calls, it returns the deployment to follow, and does not wait."""
        return await self._act("pause", service, namespace)

    async def resume(self, service: str, *, namespace: str = DEFAULT_NAMESPACE) -> Deployment:
        return await self._act("resume", service, namespace)

    async def promote(self, service: str, *, namespace: str = DEFAULT_NAMESPACE) -> Deployment:
        return await self._act("promote", service, namespace)

    async def abort(self, service: str, *, namespace: str = DEFAULT_NAMESPACE) -> Deployment:
        """Once the deployment is cancelled, its `status.rolled_back_by` names the rollback."""
        return await self._act("abort", service, namespace)

    async def restart(
        self, service: str, *, namespace: str = DEFAULT_NAMESPACE, only_region: str | None = None
    ) -> Deployment:
        return await self._act("restart", service, namespace, only_region=only_region)

    async def undo(
        self,
        service: str,
        *,
        to: int | None = None,
        namespace: str = DEFAULT_NAMESPACE,
        only_region: str | None = None,
    ) -> Deployment:
        """Deploy the spec of version `to`, or else of the last successful one that differed."""
        return await self._act("undo", service, namespace, {"to": to}, only_region)

    async def _act(
        self,
        verb: str,
        service: str,
        namespace: str,
        body: object = None,
        only_region: str | None = None,
    ) -> Deployment:
        path = f"{path_of(Service, namespace, service)}/rollout/{verb}"
        query = {"onlyRegion": only_region}
        return await self._transport.request(Deployment, "POST", path, query=query, body=body)

    async def history(
        self, service: str, *, namespace: str = DEFAULT_NAMESPACE
    ) -> list[VersionRecord]:
        """The versions that are kept, oldest first."""
        path = f"{path_of(Service, namespace, service)}/versions"
        return list((await self._transport.request(History, "GET", path)).items)
