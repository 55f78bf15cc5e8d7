"""Takes a gated deployment through its dependencies, any earlier hook, and its own hook."""

from dataclasses import replace

from covey.controllers.domain.dependencies import Obstacle, awaited, failed_dependency
from covey.controllers.domain.jobs.runs import new_run
from covey.controllers.domain.regions.coordination import state_of
from covey.controllers.domain.rollouts.gate import running_hook
from covey.controllers.domain.services.state import ServiceState
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import JobSpec, Run, RunState, Trigger
from covey.schemas.manifest.models.job import JobTask
from covey.schemas.objects.federation import Federation, RolloutPlan
from covey.schemas.objects.metadata import object_key
from covey.schemas.objects.service import ImagePins
from covey.schemas.units import MAX_DURATION

_ENDINGS = {RunState.FAILED: "failed", RunState.CANCELLED: "was cancelled"}


def hook_of(state: ServiceState) -> Run | None:
    name = state.deployment.spec.hook
    return state.view.get(Run, object_key(state.service.metadata.namespace, name or ""))


def why_held(
    state: ServiceState, plan: RolloutPlan | None, decision: Decision, moment: Moment
) -> Obstacle | None:
    """None once its version may run. The hook's run is added to the decision when it is due."""
    view, service, deployment = state.view, state.service, state.deployment
    if run := hook_of(state):
        return _follow(state, run, decision, moment)
    if plan and (obstacle := _awaited_rollout(state, plan)):
        return obstacle
    since, wanted = deployment.metadata.created_at or moment.now, service.spec.depends_on
    if obstacle := awaited(view, service.metadata.namespace, deployment.spec.awaits, wanted, since):
        return obstacle
    if earlier := running_hook(view, service.metadata.key):
        return Obstacle(f"It waits for an earlier hook, {earlier.metadata.name}, to end.")
    if (name := deployment.spec.hook) is None:
        return None
    if deployment.spec.paused:
        return Obstacle("Its hook waits until the rollout is resumed.")
    # A rewound store gets a rollout from its peers again, long after it was first due.
    due = min(since, (plan and plan.proposed_at) or since)
    template, version = _template(state), state.target
    run = new_run(
        service, moment, name, trigger=Trigger.HOOK, due=due, template=template, version=version
    )
    return _follow(state, decision.create(run), decision, moment)


def _awaited_rollout(state: ServiceState, plan: RolloutPlan) -> Obstacle | None:
    """Each service's plan travels by itself, so a dependency's may come much earlier or later."""
    service, awaits = state.service, state.deployment.spec.awaits
    for each in (each for each in plan.awaited_rollouts if each.service in awaits):
        known = state.view.get(Federation, object_key(service.metadata.namespace, each.service))
        if known is None or known.plan.id.order < each.id.order:
            return Obstacle(f"It waits for the rollout of {each.service} to reach this region.")
        if state_of(known, service.rollout.region or "").given_up:
            return failed_dependency(each.service)
    return None


def _template(state: ServiceState) -> JobSpec:
    spec = state.service.spec
    hook = spec.update.before
    assert hook, "the spec is stored in the commit that names the hook"
    return JobSpec(
        from_=state.service.metadata.name,
        task=JobTask(command=hook.command, resources=hook.resources or spec.task.resources),
        count=1,
        retries=hook.retries,
        timeout=hook.timeout,
        deadline=min(spec.update.deadline + hook.timeout * (hook.retries + 1), MAX_DURATION),
        depends_on=spec.depends_on,
    )


def _follow(state: ServiceState, run: Run, decision: Decision, moment: Moment) -> Obstacle | None:
    name, status = run.metadata.name, run.status
    if not run.finished:
        return Obstacle(f"Its hook, {name}, is {status.state}. {status.reason}".strip())
    if status.state is not RunState.SUCCEEDED:
        ending = _ENDINGS.get(status.state, "may or may not have run")
        return Obstacle(f"Its hook, {name}, {ending}. {status.reason}".strip(), fatal=True)
    # The tasks run the very build that the hook ran, even if its tag has moved since.
    own = run.version_name(status.version or 1)
    pins = state.view.get(ImagePins, object_key(run.metadata.namespace, own))
    version = state.version(state.target).metadata
    if pins and state.view.get(ImagePins, version.key) is None:
        metadata = moment.new_metadata(version.name, version.namespace, owner=version.owner)
        decision.create(replace(pins, metadata=metadata))
    return None
