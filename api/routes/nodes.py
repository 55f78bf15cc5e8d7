"""Changing nodes, and inviting new ones."""

from collections.abc import Mapping
from dataclasses import replace

from fastapi import APIRouter, Request, Response

from covey.api.auth.access import requires
from covey.api.read.objects import find, object_response
from covey.api.server.inputs import Context, NodeName, read_model
from covey.api.server.openapi import request_body
from covey.bus.cache.view import View
from covey.bus.crypto.invitation import NodeInvitation
from covey.bus.crypto.sealing import CLUSTER_IDENTITY, ClusterIdentity
from covey.common.tls import with_authority
from covey.controllers.domain import nodes
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Availability, Node
from covey.schemas.api.core import (
    AvailabilityRequest,
    JoinTokenAnswer,
    LabelRequest,
    NodeInvitationAnswer,
)
from covey.schemas.errors import NotAllowed, shortened
from covey.schemas.manifest.limits import MAX_LABELS, MAX_PROBLEMS
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.names import check_label_key, check_label_value
from covey.schemas.objects.kind_info import API, Access

router = APIRouter(prefix="/v1")


@router.patch("/nodes/{name}/labels", response_model=Node, openapi_extra=request_body(LabelRequest))
@requires(Access.ADMIN)
async def label_node(context: Context, name: NodeName, request: Request) -> Response:
    """Set and remove labels."""
    changes = (await read_model(request, LabelRequest)).labels
    _check_labels(changes)

    def decide(view: View, decision: Decision, _: Moment) -> None:
        node = find(view, Node, None, name)
        merged = node.metadata.labels | changes
        labels = {key: value for key, value in merged.items() if value is not None}
        if len(labels) > MAX_LABELS:
            message = f"a node may have at most {MAX_LABELS} labels"
            raise InvalidManifest([Problem(path="labels", message=message)])
        decision.update(node, metadata=replace(node.metadata, labels=labels))

    await context.write(decide)
    return await object_response(context, Node, None, name)


@router.put(
    "/nodes/{name}/availability",
    response_model=Node,
    openapi_extra=request_body(AvailabilityRequest),
)
@requires(Access.ADMIN)
async def set_node_availability(context: Context, name: NodeName, request: Request) -> Response:
    """Cordon, uncordon or drain a node. It does not wait for a drain."""
    wanted = await read_model(request, AvailabilityRequest)
    if wanted.deadline is not None and wanted.availability is not Availability.DRAINING:
        raise InvalidManifest([Problem(path="deadline", message="goes only with draining")])

    def decide(view: View, decision: Decision, moment: Moment) -> None:
        node = find(view, Node, None, name)
        nodes.set_availability(node, wanted.availability, decision, moment, wanted.deadline)

    await context.write(decide)
    return await object_response(context, Node, None, name)


@router.get("/join-token")
@requires(Access.ADMIN)
async def get_join_token(context: Context) -> JoinTokenAnswer:
    """What an agent needs to join this region."""
    return JoinTokenAnswer(token=str((await context.identity()).join_token))


@router.post("/join-token/rotate")
@requires(Access.ADMIN)
async def rotate_join_token(context: Context) -> JoinTokenAnswer:
    """Make earlier tokens and invitations useless. Nodes that have joined are unaffected."""
    await context.fresh()
    stored = (await context.identity()).with_new_secret()
    await context.cache.commit(context.cache.prepare(API, [], private={CLUSTER_IDENTITY: stored}))
    return JoinTokenAnswer(token=str(ClusterIdentity.load(stored).join_token))


@router.get("/node-invitation")
@requires(Access.ADMIN)
async def get_node_invitation(context: Context) -> NodeInvitationAnswer:
    """The join token, with NATS's address, credentials and authority."""
    if context.settings.agent_url is None:
        raise NotAllowed(
            f"{context.region} cannot invite nodes: start its API with COVEY_AGENT_URL, the URL of "
            "its NATS as nodes reach it, with the credentials for agents"
        )
    url = with_authority(context.settings.agent_url, context.settings.ca_file)
    invitation = NodeInvitation(context.region, url, (await context.identity()).join_token)
    return NodeInvitationAnswer(invitation=str(invitation))


def _check_labels(changes: Mapping[str, str | None]) -> None:
    problems: list[Problem] = []
    for key, value in changes.items():
        try:
            check_label_key(key)
            check_label_value(value or "")
        except ValueError as error:
            problems.append(Problem(path=f"labels.{shortened(key)}", message=str(error)))
    if problems:
        raise InvalidManifest(problems[:MAX_PROBLEMS])
