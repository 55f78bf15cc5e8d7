"""Maintaining the store: backups and garbage collection."""

import time

from fastapi import APIRouter, HTTPException

from covey.api.auth.access import requires
from covey.api.context import ApiContext
from covey.api.server.inputs import Context
from covey.bus.backup.take import take_backup
from covey.bus.cache.view import View
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Metadata, Task
from covey.schemas.api.backup import Backup
from covey.schemas.api.core import MAX_WAIT_SECONDS, Collected
from covey.schemas.objects.gc import Sweep
from covey.schemas.objects.kind_info import Access

router = APIRouter(prefix="/v1")

_LEADER_CHECK_SECONDS = 1


@router.get("/backup")
@requires(Access.ADMIN)
async def get_backup(context: Context) -> Backup:
    """The region's whole state at one moment, its keys included. `covey restore` reads it."""
    return await take_backup(context.bus, context.region)


@router.post("/gc")
@requires(Access.ADMIN)
async def collect_garbage(context: Context) -> Collected:
    """Have the reaper delete all the history that it can, and wait until it has."""
    deadline = time.monotonic() + MAX_WAIT_SECONDS
    await _require_reaper(context)
    before = set((await context.fresh()).all(Task))
    own = False
    while not own:
        sweep, own = await context.write(_request_sweep)
        await _until_done(context, sweep, deadline)
    return Collected(tasks=len(before - context.cache.view.all(Task).keys()))


def _request_sweep(view: View, decision: Decision, moment: Moment) -> tuple[Sweep, bool]:
    """The sweep to wait for, and whether it is this request's own.

    Requests take turns, so none pile up behind a stuck reaper. They do not share a sweep,
    since an earlier one may already have passed over what has ended since.
    """
    if earlier := next(iter(view.all(Sweep).values()), None):
        return earlier, False
    uid = moment.new_uid()
    return decision.create(Sweep(metadata=Metadata(name=uid, uid=uid, created_at=moment.now))), True


async def _until_done(context: ApiContext, sweep: Sweep, deadline: float) -> None:
    key = sweep.metadata.key
    while stored := context.cache.view.get(Sweep, key):
        if time.monotonic() > deadline:
            raise HTTPException(503, f"the reaper has not finished after {MAX_WAIT_SECONDS}s")
        revision = context.cache.with_revision(stored).metadata.revision or 0
        await _require_reaper(context)
        await context.changed(Sweep, key, revision, _LEADER_CHECK_SECONDS)


async def _require_reaper(context: ApiContext) -> None:
    if "reaper" not in await context.bus.leaders():
        raise HTTPException(503, "cannot collect: the reaper controller has no leader")
