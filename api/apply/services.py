"""Applying and planning a service in this region."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from random import Random

from covey.api.context import ApiContext
from covey.bus.cache.view import View
from covey.controllers.domain.rollouts import start
from covey.controllers.domain.secrets import current_revisions
from covey.controllers.domain.services.versions import (
    content_changes,
    current_deployment,
    current_version,
)
from covey.controllers.domain.volumes.changes import volumes_changed
from covey.controllers.plan.planner import plan_manifests
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Manifest, Service
from covey.schemas.api.core import Applied, Outcome
from covey.schemas.api.plan import Difference, Plan
from covey.schemas.objects.federation import Federation

# Threads of their own, so that long plans cannot take those on which an apply is checked.
_PLANNERS = ThreadPoolExecutor(max_workers=2, thread_name_prefix="plan")


def is_federated(view: View, key: str) -> bool:
    """Whether a multi-region service has ever had this key, so that other regions may care."""
    return view.get(Federation, key) is not None


def apply_service(
    view: View, manifest: Manifest, awaits: tuple[str, ...], decision: Decision, moment: Moment
) -> Applied:
    before = view.get(Service, manifest.metadata.key)
    service = start.apply(view, manifest, decision, moment, awaits=awaits)
    if before is None:
        outcome, deploying, retrying = Outcome.CREATED, True, False
    else:
        began = service.rollout.deployment != before.rollout.deployment
        edited = (service.spec, service.metadata.labels) != (before.spec, before.metadata.labels)
        outcome = Outcome.UPDATED if began or edited else Outcome.UNCHANGED
        deploying = began or not current_deployment(view, before).status.state.finished
        retrying = not began and service.rollout.retries > before.rollout.retries
    return Applied(
        name=manifest.metadata.name,
        namespace=manifest.metadata.namespace,
        uid=service.metadata.uid,
        outcome=outcome,
        generation=service.metadata.generation or 0,
        version=service.rollout.version,
        deployment=service.rollout.deployment if deploying else None,
        retrying=retrying,
        volumes=volumes_changed(view, before, service),
    )


async def plan_services(
    context: ApiContext, view: View, manifests: Sequence[Manifest]
) -> list[Plan]:
    """It runs in a thread, so that it does not hold up other requests. `view` must be a copy."""
    if not manifests:
        return []
    repinned = [_pin_changes(view, manifest) for manifest in manifests]
    job = partial(
        plan_manifests, view, manifests, Moment(context.bus.now(), Random()), region=context.region
    )
    found = await asyncio.get_running_loop().run_in_executor(_PLANNERS, job)
    return [
        replace(each, changes=(*each.changes, *more))
        for each, more in zip(found, repinned, strict=True)
    ]


def _pin_changes(view: View, manifest: Manifest) -> list[Difference]:
    """The secrets and configs that the apply changes, or that the service was rolled back from."""
    service = view.get(Service, manifest.metadata.key)
    pinned = current_version(view, service).contents if service else {}
    current = current_revisions(view, manifest.metadata.namespace, manifest.spec)
    return [Difference(**change._asdict()) for change in content_changes(pinned, current)]
