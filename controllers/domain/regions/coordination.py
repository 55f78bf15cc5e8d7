"""How regions agree on a rollout with no leader. Each applies this to its own deployment alone.

Other regions' reports may be arbitrarily stale. That can delay a region, and never misleads it.
"""

from dataclasses import replace
from typing import NamedTuple

from covey.controllers.domain.rollouts.transitions import Event
from covey.schemas import DeploymentState as State
from covey.schemas.manifest.models.service import MultiRegion
from covey.schemas.objects.federation import Federation, Ledger, RegionReport, Requests, RolloutPlan

_RANK = {State.PENDING: 0, State.RUNNING: 1, State.BLOCKED: 2}
_FINAL_RANK = 3


def merge(ours: Federation, theirs: Federation) -> Federation:
    """Merge two copies; the higher plan wins whole. Returns `ours` if `theirs` adds nothing."""
    mine, other = ours.ledger, theirs.ledger
    plan, ledger = ours.plan, mine
    if theirs.plan.id.order > plan.id.order:
        plan, ledger = theirs.plan, other
    elif theirs.plan.id == plan.id:
        reports = mine.reports | {
            region: later(mine.reports.get(region), report)
            for region, report in other.reports.items()
        }
        ledger = Ledger(requests=_both(mine.requests, other.requests), reports=reports)
    ledger = replace(
        ledger,
        audience=mine.audience | other.audience,
        gone=_highest(mine.gone, other.gone),
        cleared=_highest(mine.cleared, other.cleared),
    )
    if (plan, ledger) == (ours.plan, mine):
        return ours
    planned_by = (ours if plan is ours.plan else theirs).metadata.changed_by
    metadata = replace(ours.metadata, changed_by=planned_by)
    return replace(ours, metadata=metadata, plan=plan, ledger=ledger)


def _both(one: Requests, other: Requests) -> Requests:
    return Requests(
        skipped=one.skipped | other.skipped,
        promoted=one.promoted | other.promoted,
        aborted=one.aborted | other.aborted,
        unblocked=one.unblocked | other.unblocked,
        pauses=_highest(one.pauses, other.pauses),
    )


def _highest(one: dict[str, int], other: dict[str, int]) -> dict[str, int]:
    return {region: max(one.get(region, 0), other.get(region, 0)) for region in one | other}


def gone_from(federation: Federation) -> dict[str, int]:
    """`ledger.gone`, with the regions that this plan has dropped or deleted the service from."""
    ledger, plan = federation.ledger, federation.plan
    dropped = ledger.audience.difference(plan.regions) if succeeded(federation) else ()
    return ledger.gone | dict.fromkeys(filter(plan.reaches, dropped), plan.id.counter)


def members(federation: Federation | None) -> set[str]:
    """The regions that may have the service, and so that a new plan would change."""
    if federation is None:
        return set()
    previous = None if succeeded(federation) else federation.plan.previous
    rules = previous and previous.spec.multiregion
    before = {region.name for region in rules.regions} if rules else set[str]()
    never_dropped = federation.ledger.audience.difference(gone_from(federation))
    return {*federation.plan.regions, *before, *never_dropped}


def later(one: RegionReport | None, other: RegionReport) -> RegionReport:
    def order(report: RegionReport) -> tuple[object, ...]:
        return _rank(report.state), len(report.skipped), report.holding, report.at

    return other if one is None or order(other) > order(one) else one


def _rank(state: State) -> int:
    return _RANK.get(state, _FINAL_RANK)


def state_of(federation: Federation, region: str) -> State:
    report = federation.ledger.reports.get(region)
    return report.state if report else State.PENDING


def counted(federation: Federation) -> list[str]:
    """The plan's regions in order, without the skipped ones."""
    skipped = federation.ledger.requests.skipped
    return [region for region in federation.plan.regions if region not in skipped]


def policy_of(plan: RolloutPlan) -> MultiRegion:
    assert plan.manifest and plan.manifest.spec.multiregion, "a deletion has no deployments"
    return plan.manifest.spec.multiregion


def may_start(federation: Federation, region: str) -> bool:
    """Whether it is `region`'s turn, under `maxParallel` and after a hook that runs for all."""
    if _awaits_hook(federation, region):
        return False
    rules, regions = policy_of(federation.plan), counted(federation)
    if region not in regions:
        return _others_succeeded(federation)
    done = {State.BLOCKED, State.SUCCESSFUL}
    if rules.on_failure == "fail-local":
        done.add(State.FAILED)
    earlier = regions[: regions.index(region)]
    busy = sum(state_of(federation, name) not in done for name in earlier)
    return not rules.max_parallel or busy < rules.max_parallel


def _awaits_hook(federation: Federation, region: str) -> bool:
    runner = federation.plan.hook_region
    report = federation.ledger.reports.get(runner or "")
    return runner not in (None, region) and not (report and report.cleared)


def succeeded(federation: Federation) -> bool:
    """Whether the whole rollout has succeeded. Any region's success shows it, unless unblocked."""
    reports = [federation.ledger.reports.get(region) for region in counted(federation)]
    won = [report for report in reports if report and report.state is State.SUCCESSFUL]
    return len(won) == len(reports) or any(not report.unblocked for report in won)


def _others_succeeded(federation: Federation) -> bool:
    states = [state_of(federation, region) for region in counted(federation)]
    return not states or State.SUCCESSFUL in states


def cannot_succeed(federation: Federation) -> bool:
    """Whether only an operator's unblock or skip could still make the rollout succeed."""
    states = {state_of(federation, region) for region in counted(federation)}
    return not succeeded(federation) and bool(states & {State.FAILED, State.CANCELLED})


class Step(NamedTuple):
    event: Event
    reason: str = ""
    unblocked: bool = False


def next_step(federation: Federation, here: str, state: State) -> Step | None:
    """What this region's unfinished deployment does because of the others and of operators."""
    requests = federation.ledger.requests
    if step := _catch_up_with_report(federation, here, state):
        return step
    if state is State.BLOCKED:
        if here in requests.unblocked:
            return Step(Event.FINISH, "It was unblocked.", unblocked=True)
        if _may_succeed(federation, here):
            return Step(Event.FINISH)
    if step := _follow_failure(federation, here):
        return step
    if here in requests.aborted and (state is not State.BLOCKED or _all_hold(federation, here)):
        return Step(Event.CANCEL, "It was aborted.")
    if state is State.PENDING and (step := _without_hook(federation, here)):
        return step
    if state is State.PENDING and not requests.paused(here) and may_start(federation, here):
        return Step(Event.START)
    return None


def _catch_up_with_report(federation: Federation, here: str, state: State) -> Step | None:
    """Catch up with this region's own report, which a peer may have kept over a rewind."""
    said = federation.ledger.reports.get(here)
    if said is None or _rank(said.state) <= _rank(state):
        return None
    if said.state.given_up:
        return Step(Event.FAIL if said.state is State.FAILED else Event.CANCEL, said.reason)
    if state is State.PENDING:
        return Step(Event.START)
    event = Event.FINISH_HERE if said.state is State.BLOCKED else Event.FINISH
    return Step(event, said.reason, said.unblocked)


def _peers(federation: Federation, here: str) -> list[RegionReport | None]:
    return [federation.ledger.reports.get(name) for name in counted(federation) if name != here]


def _may_succeed(federation: Federation, here: str) -> bool:
    requests = federation.ledger.requests
    if here in requests.skipped:
        return here not in requests.aborted and _others_succeeded(federation)
    if succeeded(federation):
        return True

    def agrees(peer: RegionReport | None) -> bool:
        if peer and peer.state is State.BLOCKED:
            # If it has not skipped the same regions, it might yet follow one of them into failure.
            return not peer.holding and peer.skipped == requests.skipped
        return peer is not None and peer.state is State.SUCCESSFUL

    return here not in requests.aborted and all(map(agrees, _peers(federation, here)))


def _all_hold(federation: Federation, here: str) -> bool:
    """Whether no other region can still succeed by relying on this one's `blocked` report."""
    skipped = federation.ledger.requests.skipped
    return here in skipped or all(
        peer and (peer.state.finished or (peer.holding and peer.skipped == skipped))
        for peer in _peers(federation, here)
    )


def _follow_failure(federation: Federation, here: str) -> Step | None:
    on_failure, order = policy_of(federation.plan).on_failure, federation.plan.regions
    for name in counted(federation):
        state, earlier = state_of(federation, name), order.index(name) < order.index(here)
        if state is State.CANCELLED and name != here:
            return Step(Event.CANCEL, f"It was cancelled in {name}.")
        spreads = on_failure == "fail-all" or (on_failure == "fail-remaining" and earlier)
        if state is State.FAILED and name != here and spreads:
            return Step(Event.FAIL, f"It failed in {name}.")
    others = {state_of(federation, name) for name in counted(federation)}
    if here in federation.ledger.requests.skipped and others == {State.FAILED}:
        return Step(Event.FAIL, "It failed in every region that was not skipped.")
    return None


def _without_hook(federation: Federation, here: str) -> Step | None:
    """No other region takes the hook over, since it may be running or half done."""
    runner = federation.plan.hook_region
    if not (runner and _awaits_hook(federation, here)):
        return None
    if state_of(federation, runner).given_up:
        return Step(Event.FAIL, f"Its hook did not succeed in {runner}.")
    if runner in federation.ledger.requests.skipped and not succeeded(federation):
        text = f"{runner} was skipped before its hook was known to have succeeded."
        return Step(Event.FAIL, f"{text} To run the hook elsewhere, apply with --skip-region.")
    return None
