"""What an operator can ask of a multi-region rollout, from any region.

A request is added to the stored ledger, and reaches the other regions with the rest of it.
"""

from dataclasses import replace
from typing import Literal

from covey.controllers.domain.regions.coordination import counted, state_of, succeeded
from covey.controllers.runtime.decision import Decision
from covey.schemas import DeploymentState as State
from covey.schemas.errors import NotAllowed
from covey.schemas.objects.federation import Federation, Requests

Verb = Literal["pause", "resume", "promote", "abort", "unblock", "skip"]
PACING = ("pause", "resume", "promote")


def under_way(federation: Federation | None) -> bool:
    """Whether any region that counts is not known to have ended."""
    return federation is not None and not all(
        state_of(federation, region).finished for region in counted(federation)
    )


def request(federation: Federation, verb: Verb, only: str | None, decision: Decision) -> Federation:
    """Ask it of every region, or of one. `skip` needs one."""
    name, listed = federation.metadata.name, federation.plan.regions
    if only is not None and only not in listed:
        raise NotAllowed(f"{name} is not deployed to {only}; its regions are {', '.join(listed)}")
    # A skipped region may still be at it, or be waiting for an outcome that will never come.
    stragglers = not all(state_of(federation, region).finished for region in listed)
    # Once the others have succeeded, a request that does not name it can only pace it.
    may_act = only or verb in PACING or not succeeded(federation)
    if not (under_way(federation) or (stragglers and may_act)):
        raise NotAllowed(f"there is nothing to {verb}: the rollout of {name} has ended")
    chosen = frozenset([only] if only else listed)
    requests = _with(federation, verb, chosen, narrowed=only is not None)
    return decision.update(federation, ledger=replace(federation.ledger, requests=requests))


def _with(federation: Federation, verb: Verb, chosen: frozenset[str], narrowed: bool) -> Requests:
    name, ledger = federation.metadata.name, federation.ledger
    now, reports = ledger.requests, ledger.reports
    match verb:
        case "pause" | "resume":
            to_flip = (region for region in chosen if now.paused(region) != (verb == "pause"))
            flipped = {region: now.pauses.get(region, 0) + 1 for region in to_flip}
            return replace(now, pauses=now.pauses | flipped)
        case "promote":
            waiting = any(r in reports and reports[r].awaiting_promotion for r in chosen)
            if not (waiting or chosen <= now.promoted):
                raise NotAllowed(f"{name} has no healthy canaries that await promotion")
            return replace(now, promoted=now.promoted | chosen)
        case "unblock":
            blocked = {r for r in chosen if state_of(federation, r) is State.BLOCKED}
            if not blocked:
                raise NotAllowed(
                    f"{name} is not known to be blocked in {', '.join(sorted(chosen))}"
                )
            return replace(now, unblocked=now.unblocked | blocked)
        case "skip":
            if not narrowed or set(counted(federation)) <= chosen:
                raise NotAllowed(f"that would leave {name} with no region; abort it instead")
            return replace(now, skipped=now.skipped | chosen)
        case "abort":
            # One region's abort must not take the others with it, so they go on without it.
            others_go_on = narrowed and not set(counted(federation)) <= chosen
            skipped = now.skipped | chosen if others_go_on else now.skipped
            return replace(now, aborted=now.aborted | chosen, skipped=skipped)
