"""Proposing a multi-region plan, and storing and starting it in this region."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import reduce

from covey.bus.cache.view import View
from covey.controllers.domain.audit import plan_author, with_author
from covey.controllers.domain.clashes import refuse_clashes
from covey.controllers.domain.regions.coordination import (
    gone_from,
    members,
    merge,
    next_step,
    policy_of,
    state_of,
    succeeded,
)
from covey.controllers.domain.regions.reports import region_states, with_report
from covey.controllers.domain.rollouts.new_version import write_version
from covey.controllers.domain.rollouts.options import RolloutOptions
from covey.controllers.domain.rollouts.transitions import Event, after
from covey.controllers.domain.services.replicas import count_in, localized, with_live_count
from covey.controllers.domain.services.versions import current_deployment
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Deployment, DeploymentState, Manifest, Metadata, Service
from covey.schemas.errors import NotAllowed
from covey.schemas.objects.deployment import DeploymentSpec, DeploymentStatus, RolloutId, Takeover
from covey.schemas.objects.federation import (
    AwaitedRollout,
    Federation,
    Ledger,
    Requests,
    RolloutPlan,
)
from covey.schemas.objects.metadata import object_key
from covey.schemas.objects.token import EVERY_REGION


def merge_all(copies: Iterable[Federation | None]) -> Federation | None:
    known = list(filter(None, copies))
    return reduce(merge, known) if known else None


def last_success(known: Federation | None) -> Manifest | None:
    if known is None or known.plan.manifest is None:
        return None
    return known.plan.manifest if succeeded(known) else known.plan.previous


def propose(
    known: Federation | None,
    key: str,
    manifest: Manifest | None,
    here: str,
    moment: Moment,
    *,
    skip: Collection[str] = (),
    undo: bool = False,
    restart: bool = False,
    adopt: bool = False,
    adopted: Sequence[Federation] = (),
    reach: tuple[str, ...] = (EVERY_REGION,),
    awaits: tuple[str, ...] = (),
    awaited: Sequence[Federation] = (),
) -> Federation:
    """A plan above all that are `known` anywhere. With no manifest, it deletes the service.

    `adopted` are those of other regions' services. It supersedes them, but never returns to them.
    `awaited` are those of the multi-region services among `awaits`.
    """
    namespace, _, name = key.partition("/")
    copies = [known, *adopted] if known else adopted
    counter = 1 + max((copy.plan.id.counter for copy in copies), default=0)
    plan = RolloutPlan(
        id=RolloutId(counter=counter, origin=here, nonce=moment.new_uid()[:8]),
        manifest=manifest,
        previous=last_success(known) if manifest else None,
        undo=undo,
        restart=restart,
        adopt=adopt,
        reach=reach,
        awaits=awaits,
        awaited_rollouts=tuple(
            AwaitedRollout(service=f.metadata.name, id=f.plan.id, regions=tuple(f.plan.regions))
            for f in awaited
        ),
    )
    if (hook := manifest and manifest.spec.update.before) and not undo:
        first = next((name for name in plan.regions if name not in skip), None)
        hook_region = first if hook.regions == "first" else None
        plan = replace(plan, proposed_at=moment.now, hook_region=hook_region)
    if known:
        plan = _with_history(known, plan)
    if not adopt:
        plan = replace(plan, unasked=_unasked(known, plan, set(skip)))
    held = restart and known and known.plan.manifest == manifest and not succeeded(known)
    pauses = known.ledger.requests.pauses if known and held else {}
    ledger = Ledger(
        audience=frozenset({here, *plan.regions}).union(*(c.ledger.audience for c in copies)),
        gone=gone_from(known) if known else {},
        cleared=known.ledger.cleared if known else {},
        requests=Requests(skipped=frozenset(skip).intersection(plan.regions), pauses=pauses),
    )
    return Federation(metadata=Metadata(name=name, namespace=namespace), plan=plan, ledger=ledger)


def _with_history(known: Federation, plan: RolloutPlan) -> RolloutPlan:
    """The new plan, with what it must remember of the one before."""
    last = known.plan
    if plan.manifest is None or last.manifest is None:
        return plan
    behind = dict.fromkeys(last.regions, last.id.counter) if succeeded(known) else last.behind
    earlier = last.earlier if last.previous == plan.manifest else last.previous
    same_count = (
        name
        for name in plan.regions
        if plan.restart or count_in(plan.manifest.spec, name) == count_in(last.manifest.spec, name)
    )
    return replace(
        plan,
        earlier=earlier if plan.manifest == plan.previous else None,
        behind={r: n for r, n in behind.items() if not state_of(known, r).finished},
        keeps_replicas=frozenset(same_count if plan.undo or plan.restart else ()),
    )


def _unasked(known: Federation | None, plan: RolloutPlan, skip: set[str]) -> frozenset[str]:
    added = skip.intersection(plan.regions).difference(known.ledger.audience if known else ())
    silent = known.plan.unasked.difference(known.ledger.reports) if known else frozenset[str]()
    return (silent - set(plan.regions).difference(skip)) | added


def is_unrelated(view: View, received: Federation, here: str) -> bool:
    """Whether a peer's copy is of another service of this name, and so must not be merged."""
    stored = view.get(Federation, received.metadata.key)
    separate = here in members(stored) and not has_part(stored, received.plan.id.origin)
    return separate and here in received.plan.unasked


def has_part(federation: Federation | None, region: str) -> bool:
    return federation is not None and region in federation.ledger.audience


def is_left_over(service: Service | None, federation: Federation) -> bool:
    """Whether a plan deleted or dropped the service here, even one that this region never saw."""
    here = service and service.rollout.region
    return bool(service and here and gone_from(federation).get(here, 0) > service.rollout.counter)


def deployment_key(federation: Federation) -> str:
    metadata, id_ = federation.metadata, federation.plan.id
    return object_key(metadata.namespace, f"{metadata.name}-{id_.nonce}-r{id_.counter}")


def store_federation(
    view: View, received: Federation, here: str, decision: Decision, moment: Moment
) -> Federation:
    """Store what is new. A new plan's deployment is created with it, running if its turn is now."""
    stored = view.get(Federation, received.metadata.key)
    merged = merge(stored, received) if stored else received
    is_new = stored is None or stored.plan.id != merged.plan.id
    if is_new and here in merged.plan.regions:
        first = _first_deployment(view, merged, here, decision, moment)
        merged = with_report(view, merged, here, first, moment)
    if stored:
        return decision.update(
            stored, metadata=merged.metadata, plan=merged.plan, ledger=merged.ledger
        )
    metadata = replace(received.metadata, uid=moment.new_uid(), created_at=moment.now)
    return decision.create(replace(merged, metadata=metadata))


def _first_deployment(
    view: View, federation: Federation, here: str, decision: Decision, moment: Moment
) -> Deployment:
    service = view.get(Service, federation.metadata.key)
    namespace, _, name = deployment_key(federation).partition("/")
    pending = Deployment(
        metadata=moment.new_metadata(name, namespace, changed_by=plan_author(federation, here)),
        spec=DeploymentSpec(
            service=federation.metadata.name,
            version=service.rollout.version + 1 if service else 1,
            rollout=federation.plan.id,
        ),
        status=DeploymentStatus(state=DeploymentState.PENDING, progress_at=moment.now),
    )
    step = next_step(federation, here, DeploymentState.PENDING)
    first = pending
    if step and step.event is Event.START and not is_left_over(service, federation):
        first = start_deployment(view, federation, here, pending, decision, moment)
    if first.status.state.finished:
        first = pending  # The watcher ends it, and does what follows from that.
    states = region_states(federation, here, first.status.state)
    return decision.create(replace(first, status=replace(first.status, regions=states)))


def start_deployment(
    view: View,
    federation: Federation,
    here: str,
    pending: Deployment,
    decision: Decision,
    moment: Moment,
) -> Deployment:
    """Start a pending deployment, which changes the service. The caller writes the result."""
    plan = federation.plan
    assert plan.manifest
    before = view.get(Service, federation.metadata.key)
    takeover, wanted = _takeover(view, before), localized(plan.manifest.spec, here)
    if before and here in plan.keeps_replicas:
        wanted = with_live_count(wanted, before, here)
    options = RolloutOptions(
        region=here,
        counter=plan.id.counter,
        deployment=pending.metadata.name,
        undo=plan.undo,
        restart=plan.restart,
        awaits=plan.awaited_in(here),
        hook_elsewhere=plan.hook_region not in (None, here),
    )
    earlier, metadata = len(decision.changes), plan.manifest.metadata
    try:
        _check_allowed(plan, before, here)
        refuse_clashes(view, {federation.metadata.key: wanted})
        service, spec = write_version(view, metadata, wanted, decision, moment, options)
    except NotAllowed as error:
        return replace(pending, status=after(pending.status, Event.FAIL, moment.now, f"{error}."))
    decision.changes[earlier:] = with_author(
        decision.changes[earlier:], plan_author(federation, here)
    )
    spec = replace(spec, requests=pending.spec.requests)
    return Deployment(
        metadata=replace(pending.metadata, owner=service.as_owner, generation=spec.version),
        spec=replace(spec, rollout=plan.id, takeover=takeover, bake=policy_of(plan).bake),
        status=replace(after(pending.status, Event.START, moment.now), started_at=moment.now),
    )


def _check_allowed(plan: RolloutPlan, service: Service | None, here: str) -> None:
    """The API has checked both, unless this region was out of reach or has changed since."""
    if not plan.reaches(here):
        raise NotAllowed(f"The token behind it was not made to reach {here}")
    if service and not (service.rollout.region or plan.adopt or plan.id.origin == here):
        raise NotAllowed(adoption_needed(service.metadata.name, here))


def adoption_needed(name: str, holder: str) -> str:
    return f"{holder} has a service {name} of its own; to take that over, apply with --adopt"


def _takeover(view: View, service: Service | None) -> Takeover | None:
    if service is None:
        return None
    if service.rollout.region is None:
        version, labels = service.rollout.version, service.metadata.labels
        return Takeover(replicas=service.spec.replicas, version=version, labels=labels)
    in_force = current_deployment(view, service)
    return None if in_force.status.state is DeploymentState.SUCCESSFUL else in_force.spec.takeover
