"""Starting, cancelling and retrying runs, and pausing a job's schedule."""

from fastapi import APIRouter, Request, Response

from covey.api.apply.jobs import checked_request
from covey.api.auth.access import requires
from covey.api.auth.caller import caller
from covey.api.context import ApiContext
from covey.api.read.objects import find
from covey.api.server.inputs import Context, Name, ObjectName, read_model
from covey.api.server.openapi import request_body
from covey.api.server.responses import json_response
from covey.bus.cache.view import View
from covey.controllers.domain.jobs import edits, runs
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Job, Run, Service
from covey.schemas.api.jobs import RunRequest
from covey.schemas.objects.kind_info import Access

router = APIRouter(prefix="/v1/namespaces/{namespace}")

_BODY = request_body(RunRequest)


@router.post("/jobs/{name}/runs", response_model=Run, status_code=201, openapi_extra=_BODY)
@requires(Access.DEPLOY)
async def run_job(context: Context, namespace: Name, name: Name, request: Request) -> Response:
    """Start a run now. The schedule's `overlap` applies to it, unless it is a one-off."""
    return await _start(context, Job, namespace, name, request)


@router.post("/services/{name}/runs", response_model=Run, status_code=201, openapi_extra=_BODY)
@requires(Access.DEPLOY)
async def run_one_off(context: Context, namespace: Name, name: Name, request: Request) -> Response:
    """Run a command once, in a task like those of the service's last good version."""
    return await _start(context, Service, namespace, name, request)


async def _start(
    context: ApiContext, kind: type[Job | Service], namespace: str, name: str, request: Request
) -> Response:
    wanted = await read_model(request, RunRequest, optional=True)

    def decide(view: View, decision: Decision, moment: Moment) -> Run:
        owner = find(view, kind, namespace, name)
        return runs.start(owner, checked_request(owner, wanted), decision, moment)

    return _stored(context, await context.write(decide), 201)


@router.post("/runs/{name}/cancel", response_model=Run)
@requires(Access.DEPLOY)
async def cancel_run(context: Context, namespace: Name, name: ObjectName) -> Response:
    """Stop its tasks, and start no more. It has ended once they have."""

    def decide(view: View, decision: Decision, _: Moment) -> Run:
        return runs.cancel(find(view, Run, namespace, name), caller().name or "a user", decision)

    return _stored(context, await context.write(decide))


@router.post("/runs/{name}/retry", response_model=Run, status_code=201)
@requires(Access.DEPLOY)
async def retry_run(context: Context, namespace: Name, name: ObjectName) -> Response:
    """Start a new run of the slots that did not succeed, unknown ones included."""

    def decide(view: View, decision: Decision, moment: Moment) -> Run:
        return runs.retry(view, find(view, Run, namespace, name), decision, moment)

    return _stored(context, await context.write(decide), 201)


@router.post("/jobs/{name}/pause", response_model=Job)
@requires(Access.DEPLOY)
async def pause_job(context: Context, namespace: Name, name: Name) -> Response:
    """Stop its schedule from firing. Runs that exist go on."""
    return await _set_paused(context, namespace, name, True)


@router.post("/jobs/{name}/resume", response_model=Job)
@requires(Access.DEPLOY)
async def resume_job(context: Context, namespace: Name, name: Name) -> Response:
    """Let its schedule fire again, from now on."""
    return await _set_paused(context, namespace, name, False)


async def _set_paused(context: ApiContext, namespace: str, name: str, paused: bool) -> Response:
    def decide(view: View, decision: Decision, moment: Moment) -> Job:
        return edits.set_paused(find(view, Job, namespace, name), paused, decision, moment)

    return _stored(context, await context.write(decide))


def _stored(context: ApiContext, written: Job | Run, status: int = 200) -> Response:
    """As the cache has it just after the commit, so that no failing read can hide the write."""
    stored = context.cache.view.get(type(written), written.metadata.key)
    return json_response(context.cache.with_revision(stored) if stored else written, status)
