"""Deleting a stack. An apply makes one, and it is listed like any other kind."""

from dataclasses import replace

from fastapi import APIRouter, Response

from covey.api.apply.stacks import delete_members, precheck_members
from covey.api.auth.access import requires
from covey.api.read.objects import find
from covey.api.server.inputs import Context, Name
from covey.api.server.responses import json_response
from covey.bus.cache.view import View
from covey.controllers.domain.stacks import all_members, still_used
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Stack
from covey.schemas.objects.kinds import RESOURCES

router = APIRouter(prefix="/v1/namespaces/{namespace}/stacks/{name}")


@router.delete("", response_model=Stack)
@requires(RESOURCES[Stack].write)
async def delete_stack(context: Context, namespace: Name, name: Name) -> Response:
    """Delete a stack and its members in one commit. Its volumes are kept.

    In the answer, `members` were deleted. `left` are the secrets and configs that stay, because
    something outside the stack uses them.
    """
    view = await context.fresh()
    members = all_members(view, find(view, Stack, namespace, name))
    checks = await precheck_members(context, namespace, members)

    def decide(view: View, decision: Decision, moment: Moment) -> Stack:
        stack = find(view, Stack, namespace, name)
        members = all_members(view, stack)
        staying = tuple(still_used(view, namespace, members))
        going = tuple(each for each in members if each not in staying)
        delete_members(view, namespace, going, checks, decision, moment)
        decision.delete(stack)
        spec = replace(stack.spec, members=going, left=staying)
        return replace(context.cache.with_revision(stack), spec=spec)

    return json_response(await context.write(decide))
