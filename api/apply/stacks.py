"""Asking for a stack, and deleting its members."""

from collections.abc import Iterable, Sequence
from typing import Annotated

from pydantic import Field

from covey.api.context import ApiContext
from covey.api.multiregion.actions import precheck_deletions, propose_deletion
from covey.api.multiregion.peers import Prechecks
from covey.api.server.inputs import Name, Parameters
from covey.bus.cache.view import View
from covey.controllers.domain.stacks import StackRequest, stored_member
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas.errors import some_of
from covey.schemas.manifest.limits import MAX_DOCUMENTS
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.kind_info import AnyManifest
from covey.schemas.objects.metadata import object_key
from covey.schemas.objects.stack import Member

_Choice = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+=[^=\x00-\x1f]*$", max_length=1024)]


class StackQuery(Parameters):
    stack: Name | None = Field(
        default=None, description="The manifests are all of this stack, in their one namespace."
    )
    prune: bool = Field(default=False, description="Delete the stack's other members.")
    keep: list[Name] = Field(
        default=[],
        max_length=MAX_DOCUMENTS,
        description="Services and jobs of the stack that are left as they are.",
    )
    choice: list[_Choice] = Field(
        default=[], max_length=256, description="KEY=VALUE, for the stack's `spec.choices`."
    )
    adopt: bool = Field(
        default=False,
        description="Take over another stack's object, or another region's own service.",
    )

    def request(self, manifests: Sequence[AnyManifest]) -> StackRequest | None:
        if self.stack is None:
            if stray := [name for name in ("prune", "keep", "choice") if getattr(self, name)]:
                raise InvalidManifest([Problem(path=stray[0], message="goes only with stack")])
            return None
        namespaces = list(dict.fromkeys(each.metadata.namespace for each in manifests))
        if namespaces[1:]:
            stray = [each.metadata.namespace for each in manifests].index(namespaces[1])
            message = (
                f"a stack lies in one namespace, and these manifests are in {some_of(namespaces)}; "
                "apply each namespace's as a stack of its own"
            )
            raise InvalidManifest(
                [Problem(path="metadata.namespace", message=message, document=stray)]
            )
        choices = {key: value for key, _, value in (c.rpartition("=") for c in self.choice)}
        return StackRequest(self.stack, namespaces[0], self.prune, self.adopt, self.keep, choices)


async def precheck_members(
    context: ApiContext, namespace: str, members: Iterable[Member]
) -> Prechecks:
    """Call it before `delete_members`. It asks other regions only about multi-region services."""
    keys = [object_key(namespace, each.name) for each in members if each.kind == "Service"]
    return await precheck_deletions(context, keys)


def delete_members(
    view: View,
    namespace: str,
    members: Iterable[Member],
    checks: Prechecks,
    decision: Decision,
    moment: Moment,
) -> None:
    """A multi-region service goes from every region. No volume is a member."""
    for member in members:
        key, obj = object_key(namespace, member.name), stored_member(view, namespace, member)
        federation = view.get(Federation, key) if member.kind == "Service" else None
        if federation and (obj or checks.here in federation.plan.regions):
            propose_deletion(view, key, checks, checks.here, decision, moment)
        if obj:
            decision.delete(obj)
