"""The calls that apply and plan manifests, by themselves or as a stack."""

from collections.abc import Iterable, Mapping
from typing import Any

from covey.client.transport import Calls
from covey.schemas.api.core import MAX_WAIT_SECONDS, Applied, ApplyAnswer
from covey.schemas.api.plan import Plan, PlanAnswer
from covey.schemas.base import to_data
from covey.schemas.objects.kind_info import AnyManifest

Manifests = Iterable[AnyManifest | Mapping[str, Any]]


class ApplyCalls(Calls):
    async def apply(
        self,
        manifests: Manifests,
        *,
        if_generation: int | None = None,
        skip_regions: Iterable[str] = (),
        adopt: bool = False,
    ) -> list[Applied]:
        """Store all of the manifests or none. It does not wait for deployments or runs.

        With `if_generation` there must be one manifest, and `Conflict` is raised unless its
        object is at that generation. 0 means that it must not exist. A multi-region rollout
        goes on without the `skip_regions`. With `adopt` it may take over another region's own
        service of the same name.
        """
        query = _query(skip_regions, adopt) | {"ifGeneration": if_generation}
        return list((await self._apply(manifests, query)).items)

    async def plan(
        self, manifests: Manifests, *, skip_regions: Iterable[str] = (), adopt: bool = False
    ) -> list[Plan]:
        """What applying the manifests would do. Nothing is stored."""
        return list((await self._plan(manifests, _query(skip_regions, adopt))).items)

    async def apply_stack(
        self,
        name: str,
        manifests: Manifests,
        *,
        prune: bool = False,
        keep: Iterable[str] = (),
        choices: Mapping[str, str] | None = None,
        skip_regions: Iterable[str] = (),
        adopt: bool = False,
    ) -> ApplyAnswer:
        """As `apply`, for all of a stack's manifests, which are in one namespace.

        The answer's `stack` names the members that have left them. `prune` deletes those in the
        same commit, except for the services and jobs in `keep`. With `adopt` it may take over
        another stack's objects. `choices` are added to the stack's `spec.choices`.
        """
        query = _query(skip_regions, adopt) | _stack_query(name, prune, keep, choices)
        return await self._apply(manifests, query)

    async def plan_stack(
        self,
        name: str,
        manifests: Manifests,
        *,
        prune: bool = False,
        keep: Iterable[str] = (),
        choices: Mapping[str, str] | None = None,
        skip_regions: Iterable[str] = (),
        adopt: bool = False,
    ) -> PlanAnswer:
        """What `apply_stack` would do. Nothing is stored."""
        query = _query(skip_regions, adopt) | _stack_query(name, prune, keep, choices)
        return await self._plan(manifests, query)

    async def _apply(self, manifests: Manifests, query: dict[str, Any]) -> ApplyAnswer:
        body = _as_items(manifests)
        return await self._transport.request(
            ApplyAnswer, "POST", "/v1/apply", query=query, body=body
        )

    async def _plan(self, manifests: Manifests, query: dict[str, Any]) -> PlanAnswer:
        body = _as_items(manifests)
        return await self._transport.request(
            PlanAnswer, "POST", "/v1/plan", query=query, body=body, held=MAX_WAIT_SECONDS
        )


def _query(skip_regions: Iterable[str], adopt: bool) -> dict[str, Any]:
    return {"skipRegion": tuple(skip_regions), "adopt": adopt or None}


def _stack_query(
    name: str, prune: bool, keep: Iterable[str], choices: Mapping[str, str] | None
) -> dict[str, Any]:
    pairs = tuple(f"{key}={value}" for key, value in (choices or {}).items())
    return {"stack": name, "prune": prune or None, "keep": tuple(keep), "choice": pairs}


def _as_items(manifests: Manifests) -> object:
    return {"items": [dict(m) if isinstance(m, Mapping) else to_data(m) for m in manifests]}
