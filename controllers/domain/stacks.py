"""Which objects belong to a stack, and how an apply changes that."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from covey.bus.cache.view import Grouping, View
from covey.controllers.domain.regions.plans import deployment_key
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Deployment, Job, JobManifest, Manifest, Service, Stack, TaskTemplate
from covey.schemas.api.stacks import Adoption, StackChanges
from covey.schemas.errors import NotAllowed, some_of
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.kind_info import AnyManifest
from covey.schemas.objects.kinds import KINDS, Stored
from covey.schemas.objects.metadata import object_key
from covey.schemas.objects.secrets import keys_used
from covey.schemas.objects.stack import Member, StackSpec

_Id = tuple[str, str]
"""A member's kind and name."""
_CONTENT_KINDS = ("Secret", "Config")


class StackRequest(NamedTuple):
    name: str
    namespace: str
    prune: bool = False
    adopt: bool = False
    keep: Collection[str] = ()
    """Services and jobs that are not applied, and have not left the files either."""
    choices: Mapping[str, str] = {}

    @property
    def key(self) -> str:
        return object_key(self.namespace, self.name)


class Membership(NamedTuple):
    """What becomes of the members that are not applied, and where new ones come from."""

    kept: tuple[Member, ...]
    left: tuple[Member, ...]
    pruned: tuple[Member, ...]
    released: tuple[Member, ...]
    adopted: tuple[Adoption, ...]


class StacksByNamespace(Grouping[str, Stack]):
    kinds = (Stack,)

    def group_of(self, obj: Stack, /) -> str | None:
        return obj.metadata.namespace


def stored_member(view: View, namespace: str | None, member: Member) -> Stored | None:
    obj = view.get(KINDS[member.kind], object_key(namespace, member.name))
    if isinstance(obj, Service) and not member.uid:
        # One of this region alone is a namesake, unless the rollout has yet to take it over.
        return obj if obj.rollout.region or _planned(view, obj.metadata.key) else None
    return obj if obj and member.uid in ("", obj.metadata.uid) else None


def as_it_stands(view: View, stack: Stack) -> Stack:
    """Without the members that have been deleted since the latest apply."""
    namespace = stack.metadata.namespace

    def exists(member: Member) -> bool:
        if (stored := stored_member(view, namespace, member)) or member.uid:
            return stored is not None
        # A multi-region service counts before its rollout has reached this region.
        key = object_key(namespace, member.name)
        federation = view.get(Federation, key)
        return bool(federation and federation.plan.manifest) and not view.get(Service, key)

    members, left = (tuple(filter(exists, each)) for each in (stack.spec.members, stack.spec.left))
    return replace(stack, spec=replace(stack.spec, members=members, left=left))


def all_members(view: View, stack: Stack | None) -> tuple[Member, ...]:
    spec = as_it_stands(view, stack).spec if stack else StackSpec()
    return spec.members + spec.left


def membership(view: View, request: StackRequest, manifests: Sequence[AnyManifest]) -> Membership:
    """It refuses to take another stack's objects, unless the request may adopt them."""
    wanted = {(each.kind, each.metadata.name) for each in manifests}
    before = all_members(view, view.get(Stack, request.key))
    absent = [each for each in before if _id(each) not in wanted]
    kept = [m for m in absent if m.kind not in _CONTENT_KINDS and m.name in request.keep]
    tasks = (each.spec.task for each in manifests if isinstance(each, Manifest | JobManifest))
    # As when the files now say that a secret is set by hand.
    released = _used_by(tasks, absent)
    kept += _used_by(_templates(view, request.namespace, kept), _without(absent, released))
    gone = _without(absent, [*kept, *released])
    if request.prune:
        released += still_used(view, request.namespace, gone, replaced=wanted)
    adopted = tuple(_adoptions(view, request, wanted - set(map(_id, before))))
    taken = [f"{each.member.spoken} (stack {each.stack})" for each in adopted if each.stack]
    if taken and not request.adopt:
        raise NotAllowed(
            f"stack {request.name} cannot have what belongs to another stack: {some_of(taken)}; "
            "use another name or namespace, or take it over with --adopt"
        )
    gone = tuple(_without(gone, released))
    left, pruned = ((), gone) if request.prune else (gone, ())
    return Membership(tuple(kept), left, pruned, tuple(released), adopted)


def still_used(
    view: View, namespace: str, going: Sequence[Member], replaced: Collection[_Id] = ()
) -> list[Member]:
    """Those of the members that a service or job needs which neither goes nor is replaced.

    A task that is still running needs nothing, since its version pins the value.
    """
    if not any(each.kind in _CONTENT_KINDS for each in going):
        return []
    skipped = {*map(_id, going), *replaced}
    planned = filter(None, (_planned(view, key) for key in view.all(Federation)))
    staying = (
        obj.spec.task
        for obj in (*view.all(Service).values(), *planned, *view.all(Job).values())
        if obj.metadata.namespace == namespace
        if ("Job" if isinstance(obj, Job) else "Service", obj.metadata.name) not in skipped
    )
    return _used_by(staying, going)


def refuse_successors(
    view: View, namespace: str, left: Sequence[Member], manifests: Sequence[AnyManifest]
) -> None:
    """A renamed database must not start on its data while it still runs under its old name."""
    writers = {
        volume: member.name
        for member in left
        if isinstance(old := stored_member(view, namespace, member), Service)
        if old.spec.replicas != 0
        for volume in _written_volumes(old.spec.task)
    }
    for manifest in manifests if writers else ():
        if isinstance(manifest, Manifest) and not view.get(Service, manifest.metadata.key):
            for volume in sorted(_written_volumes(manifest.spec.task) & writers.keys()):
                raise NotAllowed(
                    f"{manifest.metadata.name} would write to the volume {volume} while "
                    f"{writers[volume]}, which has left the files, still does; add --prune to "
                    f"remove {writers[volume]}, or keep it in the files"
                )


def store_stack(
    view: View,
    request: StackRequest,
    applied: Iterable[Member],
    change: Membership,
    decision: Decision,
    moment: Moment,
) -> StackChanges:
    members = tuple(sorted((*applied, *change.kept), key=_id))
    stored = view.get(Stack, request.key)
    choices = (stored.spec.choices if stored else {}) | dict(request.choices)
    spec = StackSpec(members=members, left=tuple(sorted(change.left, key=_id)), choices=choices)
    if stored:
        decision.guard(stored, "spec")  # Another apply may be pruning what this one counts on.
        _set_spec(stored, spec, decision)
    else:
        metadata = moment.new_metadata(request.name, request.namespace, generation=1)
        decision.create(Stack(metadata=metadata, spec=spec))
    taken = {_id(each.member) for each in change.adopted}
    for name in sorted({each.stack for each in change.adopted if each.stack}):
        other = view.all(Stack)[object_key(request.namespace, name)]
        own, left = (
            tuple(m for m in each if _id(m) not in taken)
            for each in (other.spec.members, other.spec.left)
        )
        _set_spec(other, replace(other.spec, members=own, left=left), decision)
    return StackChanges(
        name=request.name,
        namespace=request.namespace,
        changed=stored is None or stored.spec != spec,
        adopted=change.adopted,
        left=change.left,
        pruned=change.pruned,
        released=change.released,
    )


def _set_spec(stack: Stack, spec: StackSpec, decision: Decision) -> None:
    if spec != stack.spec:
        generation = (stack.metadata.generation or 0) + 1
        metadata = replace(stack.metadata, generation=generation, changed_by=None)
        decision.update(stack, metadata=metadata, spec=spec)


def _adoptions(view: View, request: StackRequest, new: Collection[_Id]) -> Iterator[Adoption]:
    others = view.index(StacksByNamespace)[request.namespace].values() if new else ()
    holders = {_id(m): stack.metadata.name for stack in others for m in all_members(view, stack)}
    for kind, name in sorted(new):
        if (kind, name) in holders or view.get(KINDS[kind], object_key(request.namespace, name)):
            yield Adoption(member=Member(kind=kind, name=name), stack=holders.get((kind, name)))


def _planned(view: View, key: str) -> Manifest | None:
    """What a multi-region rollout has yet to deploy in this region."""
    federation = view.get(Federation, key)
    own = federation and view.get(Deployment, deployment_key(federation))
    return (
        federation.plan.manifest if federation and own and not own.status.state.finished else None
    )


def _templates(view: View, namespace: str, members: Iterable[Member]) -> list[TaskTemplate]:
    found = (stored_member(view, namespace, each) for each in members)
    return [each.spec.task for each in found if isinstance(each, Service | Job)]


def _used_by(tasks: Iterable[TaskTemplate], members: Iterable[Member]) -> list[Member]:
    used = {content for task in tasks for content in keys_used(task)}
    return [each for each in members if f"{each.kind.lower()}/{each.name}" in used]


def _written_volumes(task: TaskTemplate) -> set[str]:
    uses = (use for program in task.programs.values() for use in program.volumes)
    return {use.name for use in uses if use.name and use.shared and not use.read_only}


def _without(members: Iterable[Member], others: Iterable[Member]) -> list[Member]:
    dropped = set(others)
    return [each for each in members if each not in dropped]


def _id(member: Member) -> _Id:
    return member.kind, member.name
