"""What a new deployment waits for before any task of its version may start."""

from dataclasses import replace

from covey.bus.cache.view import View
from covey.controllers.domain.jobs.indexes import ActiveRuns
from covey.controllers.domain.rollouts.options import RolloutOptions
from covey.controllers.domain.services.versions import effect_between, spec_changes
from covey.controllers.runtime.decision import Moment
from covey.schemas import Run, ServiceVersion, Trigger
from covey.schemas.manifest.diff import Effect
from covey.schemas.objects.deployment import DeploymentSpec


def running_hook(view: View, service_key: str) -> Run | None:
    runs = view.index(ActiveRuns)[service_key].values()
    return next((run for run in runs if run.spec.trigger is Trigger.HOOK), None)


def with_gate(
    view: View,
    deployment: DeploymentSpec,
    version: ServiceVersion,
    released: ServiceVersion | None,
    options: RolloutOptions,
    moment: Moment,
    *,
    follows_held: bool = False,
) -> DeploymentSpec:
    """`released` is the latest version that got past its own gate. A way back waits for nothing."""
    if options.rollback_to or options.undo:
        return deployment
    hook = None
    if _needs_hook(version, released, options):
        # A rewound store gives a version's number out again, but gets a rollout from its peers.
        stem = options.deployment or f"{deployment.service}-{moment.new_uid()[:8]}"
        hook = f"{stem}-before"
    is_apply = not (options.restart or options.contents or options.scaling)
    # The watcher may be creating the earlier deployment's hook just now.
    behind = is_apply and (follows_held or running_hook(view, version.metadata.owner_key))
    gated = bool(hook or options.awaits or behind)
    return replace(deployment, gated=gated, awaits=options.awaits, hook=hook)


def _needs_hook(
    version: ServiceVersion, released: ServiceVersion | None, options: RolloutOptions
) -> bool:
    hook = version.spec.update.before
    if hook is None or options.hook_elsewhere or options.contents or options.scaling:
        return False
    if released is None or hook != released.spec.update.before:
        return True
    if options.restart:  # Across regions, it may bring a spec that this one has yet to run.
        return any(c.effect is Effect.REPLACE for c in spec_changes(released.spec, version.spec))
    return effect_between(released, version) is Effect.REPLACE
