"""What an apply writes ahead of its services and jobs, which must find it in place."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from covey.api.apply.admission import admit_ports_and_names
from covey.api.apply.contents import StoredValue, apply_value
from covey.api.apply.dependencies import in_order
from covey.api.apply.stacks import delete_members
from covey.api.context import ApiContext
from covey.api.multiregion.peers import Prechecks
from covey.api.secrets.values import NewValue
from covey.bus.cache.view import Change, View
from covey.controllers.domain.stacks import (
    Membership,
    StackRequest,
    membership,
    refuse_successors,
    store_stack,
    stored_member,
)
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import JobManifest, Manifest
from covey.schemas.api.stacks import StackChanges
from covey.schemas.errors import CoveyError, NotAllowed, some_of
from covey.schemas.manifest.problems import InvalidManifest
from covey.schemas.objects.kind_info import AnyManifest
from covey.schemas.objects.secrets import keys_used
from covey.schemas.objects.stack import Member


@dataclass(frozen=True)
class ApplyRequest:
    """A request to apply or plan, with all that had to be awaited for it."""

    manifests: Sequence[AnyManifest]
    values: Mapping[int, NewValue]
    stack: StackRequest | None
    deletions: Prechecks
    """What other regions know of the multi-region services that it may prune."""
    skipped: bool
    """Whether rollouts pass this region by."""

    @property
    def has_groundwork(self) -> bool:
        """Whether it may bring a value, or free a port, that its services need."""
        return bool(self.values or (self.stack and self.stack.prune))


@dataclass(frozen=True)
class Groundwork:
    request: ApplyRequest
    values: Mapping[int, StoredValue]
    membership: Membership | None
    order: list[int]
    """The manifests' indexes, each after those of its dependencies."""

    def has_new_input(self, job: JobManifest) -> bool:
        """Whether the apply changes a secret or config that the job uses, such as its script."""
        namespace = job.metadata.namespace
        new = {v.content for v in self.values.values() if v.applied.namespace == namespace}
        return not new.isdisjoint(keys_used(job.spec.task))

    def store_stack(
        self, view: View, uids: Sequence[str], decision: Decision, moment: Moment
    ) -> StackChanges | None:
        """`uids` are those of the manifests' objects."""
        stack, manifests = self.request.stack, self.request.manifests
        if not (stack and self.membership):
            return None
        members = (
            Member(kind=each.kind, name=each.metadata.name, uid="" if _spans(each) else uid)
            for each, uid in zip(manifests, uids, strict=True)
        )
        return store_stack(view, stack, members, self.membership, decision, moment)


def lay_groundwork(
    context: ApiContext,
    view: View,
    suppose: Callable[[Change], object],
    request: ApplyRequest,
    decision: Decision,
    moment: Moment,
) -> Groundwork:
    """Prune, and store the values. `suppose` puts each write in the view."""
    manifests, stack = request.manifests, request.stack
    change = stack and membership(view, stack, manifests)
    if stack and change:
        refuse_successors(view, stack.namespace, change.left, manifests)
        delete_members(view, stack.namespace, change.pruned, request.deletions, decision, moment)
        for each in decision.changes:
            suppose(each)
    pruning = len(decision.changes)
    values = {
        index: apply_value(view, context, value, manifests, decision, moment)
        for index, value in request.values.items()
    }
    for each in decision.changes[pruning:]:
        suppose(each)
    try:
        return Groundwork(request, values, change, _checked_order(view, request))
    except (NotAllowed, InvalidManifest) as error:
        raise _advising_prune(error, view, request, change.left if change else ()) from None


def _checked_order(view: View, request: ApplyRequest) -> list[int]:
    admit_ports_and_names(view, request.manifests, skipped=request.skipped)
    return in_order(view, request.manifests)


def _advising_prune(
    error: CoveyError, view: View, request: ApplyRequest, left: Sequence[Member]
) -> CoveyError:
    """Say so if only members that have left the files are in the way."""
    if not (left and request.stack):
        return error
    with view.supposing() as suppose:
        for member in left:
            if obj := stored_member(view, request.stack.namespace, member):
                suppose(Change(obj, None))
        try:
            _checked_order(view, request)
        except (NotAllowed, InvalidManifest):
            return error
    names = some_of([each.spoken for each in left])
    advice = f". Or add --prune, which removes what has left the files: {names}"
    if isinstance(error, InvalidManifest):
        return InvalidManifest(replace(p, message=p.message + advice) for p in error.problems)
    return NotAllowed(f"{error}{advice}")


def _spans(manifest: AnyManifest) -> bool:
    return isinstance(manifest, Manifest) and manifest.spec.multiregion is not None
