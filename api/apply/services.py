"""Runs plans in threads, so that they do not hold up other requests."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from random import Random

from covey.api.context import ApiContext
from covey.bus.cache.view import View
from covey.controllers.domain.secrets import current_revisions
from covey.controllers.domain.services.versions import content_changes, current_version
from covey.controllers.plan.planner import copy_of, plan_manifests
from covey.controllers.runtime.decision import Moment
from covey.schemas import Manifest, Service
from covey.schemas.api.plan import Difference, Plan

# Threads of their own, so that long plans cannot take those on which an apply is checked.
_PLANNERS = ThreadPoolExecutor(max_workers=2, thread_name_prefix="plan")


async def run_plans(context: ApiContext, manifests: Sequence[Manifest]) -> list[Plan]:
    fresh = await context.fresh()
    contents = [_content_differences(fresh, manifest) for manifest in manifests]
    view = copy_of(fresh)  # The cache goes on changing its own view.
    job = partial(
        plan_manifests, view, manifests, Moment(context.bus.now(), Random()), region=context.region
    )
    found = await asyncio.get_running_loop().run_in_executor(_PLANNERS, job)
    return [
        replace(each, changes=(*each.changes, *more))
        for each, more in zip(found, contents, strict=True)
    ]


def _content_differences(view: View, manifest: Manifest) -> list[Difference]:
    """A service that was rolled back to earlier secrets or configs takes the current ones."""
    service = view.get(Service, manifest.metadata.key)
    pinned = current_version(view, service).contents if service else {}
    current = current_revisions(view, manifest.metadata.namespace, manifest.spec)
    return [Difference(**change._asdict()) for change in content_changes(pinned, current)]
