"""Beginning a run: waiting for what it needs, and then fixing the spec that its tasks run."""

from dataclasses import replace
from itertools import takewhile

from covey.bus.cache.view import View
from covey.controllers.domain.dependencies import Obstacle, awaited, unmet
from covey.controllers.domain.indexes import VersionsByOwner
from covey.controllers.domain.jobs.edits import NOT_REPEATED, runs_of_version
from covey.controllers.domain.jobs.outcomes import outcomes_of, packed
from covey.controllers.domain.jobs.templates import spec_for_tasks
from covey.controllers.domain.rollouts.pins import builds_of
from covey.controllers.domain.secrets import current_revisions, guard_revisions, why_unusable
from covey.controllers.domain.services.eligible_nodes import EligibleNodes, Requirements
from covey.controllers.domain.services.versions import current_deployment, version_of
from covey.controllers.job_orchestrator.overlap import run_ahead
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import (
    DeploymentState,
    Metadata,
    Mode,
    Node,
    Run,
    RunState,
    Service,
    ServiceVersion,
    Trigger,
)
from covey.schemas.objects.metadata import object_key, owner_key
from covey.schemas.objects.run import RUN, RunStatus
from covey.schemas.objects.secrets import keys_used
from covey.schemas.objects.service import ImagePins
from covey.schemas.objects.task import Slot


def begin(
    view: View, run: Run, status: RunStatus, decision: Decision, moment: Moment
) -> RunStatus | Obstacle:
    """Store the run's version. The status that it returns names that."""
    template, namespace = run.spec.template, run.metadata.namespace or ""
    if obstacle := _obstacle(view, run):
        return obstacle
    if isinstance(base := _base_version(view, run), Obstacle):
        return base
    spec = spec_for_tasks(template, base and base.spec)
    # A retry drops the nodes that have been deleted, or else it could never succeed.
    inherited_slots = outcomes_of(run)
    nodes = tuple(n for n in run.spec.nodes if n in inherited_slots or view.get(Node, n))
    if template.mode is Mode.GLOBAL and not nodes:
        nodes = tuple(sorted(view.index(EligibleNodes)[Requirements.of(spec, namespace)]))
        if not nodes:
            return Obstacle("No node is eligible, so it waits for one.")
    contents = current_revisions(view, namespace, spec)
    if base:  # It gets the values that the service's tasks get.
        inherited = set(keys_used(spec.task)).difference(keys_used(template.task))
        contents |= {key: revision for key, revision in base.contents.items() if key in inherited}
        decision.guard(base, "metadata")
    if problem := why_unusable(view, namespace, spec, contents):
        return Obstacle(f"It {problem}.", fatal=True)
    guard_revisions(view, namespace, contents, decision, moment)
    number = _next_number(view, run)
    decision.create(
        ServiceVersion(metadata=_owned(run, number, moment), spec=spec, contents=contents)
    )
    if (pins := builds_of(view, base)) and spec.task.image in pins.spec.images:
        decision.create(ImagePins(metadata=_owned(run, number, moment), spec=pins.spec))
    slots = packed(inherited_slots | _done_meanwhile(view, run))
    return replace(status, version=number, nodes=nodes, slots=slots)


def _done_meanwhile(view: View, run: Run) -> dict[Slot, RunState]:
    """An apply does not repeat the slots that a run of the same work got to while it waited."""
    done: dict[Slot, RunState] = {}
    if run.spec.trigger is not Trigger.APPLY or run.spec.version is None:
        return done
    runs = runs_of_version(view, run.job_key, run.metadata.owner, run.spec.version)
    # Its wait began with that of any applies before it whose runs never began.
    earlier = (each for each in reversed(runs) if each.order < run.order)
    unbegun = takewhile(lambda r: r.spec.trigger is Trigger.APPLY and not r.status.version, earlier)
    since = min(each.spec.due for each in (run, *unbegun))
    for other in runs:
        if (ended := other.status.finished_at) and ended >= since:
            done |= {slot: end for slot, end in outcomes_of(other).items() if end in NOT_REPEATED}
    return done


def _obstacle(view: View, run: Run) -> Obstacle | None:
    spec, namespace = run.spec, run.metadata.namespace
    depends_on = spec.template.depends_on
    if obstacle := awaited(view, namespace, spec.awaits, depends_on, spec.due, spec.template.from_):
        return obstacle
    if ahead := run_ahead(view, run):
        return Obstacle(f"It waits for {ahead.metadata.name} to end.")
    return Obstacle(reason) if (reason := unmet(view, namespace, depends_on)) else None


def _base_version(view: View, run: Run) -> ServiceVersion | Obstacle | None:
    """A hook has the new version, and any other run the last good one."""
    if (name := run.spec.template.from_) is None:
        return None
    service = view.get(Service, object_key(run.metadata.namespace, name))
    if service is None:
        return Obstacle(f"It takes its task from the service {name}, which is gone.", fatal=True)
    deployment = current_deployment(view, service)
    number = deployment.spec.last_good
    if run.spec.trigger is Trigger.HOOK or deployment.status.state is DeploymentState.SUCCESSFUL:
        number = service.rollout.version
    elif run.spec.trigger is Trigger.ONE_OFF:  # It may be how a first deployment is put right.
        number = number or service.rollout.version
    elif number is None and deployment.status.state.given_up:
        return Obstacle(f"It takes its task from {name}, which has no good version.", fatal=True)
    return version_of(view, service, number) if number else Obstacle(f"It waits for {name}.")


def _next_number(view: View, run: Run) -> int:
    """Recovered tasks come with a version that only stands in for the one that was lost."""
    key = owner_key(RUN, run.metadata.namespace, run.metadata.name)
    versions = view.index(VersionsByOwner)[key].values()
    return 1 + max((each.metadata.generation or 0 for each in versions), default=0)


def _owned(run: Run, number: int, moment: Moment) -> Metadata:
    name, namespace = run.version_name(number), run.metadata.namespace
    return moment.new_metadata(name, namespace, generation=number, owner=run.as_owner)
