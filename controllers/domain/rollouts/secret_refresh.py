"""Deploying a changed secret or config: a new version of each spec in force that uses it.

The API does it at once. The deployment watcher does it for any service that is left, so neither a
race nor a crash between two commits leaves one on the old value.
"""

from covey.bus.cache.view import View
from covey.controllers.domain.indexes import DeploymentsByService
from covey.controllers.domain.rollouts import start
from covey.controllers.domain.secrets import untried_revisions, why_unusable
from covey.controllers.domain.services.versions import current_deployment, current_version
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import DeploymentState, Service


def refresh(
    view: View, service: Service, decision: Decision, moment: Moment, retry: str | None = None
) -> bool:
    """Begin the rollout, if one is due and nothing holds it back. Returns whether it did.

    `retry` is a secret or config whose value is due even if the service was rolled back from it.
    """
    version = current_version(view, service)
    untried = untried_revisions(view, version, retry)
    if not untried or why_deferred(view, service, retry):
        return False
    start.redeploy(view, service, decision, moment, contents=version.contents | untried)
    return True


def why_deferred(view: View, service: Service, retry: str | None = None) -> str | None:
    """Why the service cannot take new values yet."""
    in_force = current_deployment(view, service)
    state = in_force.status.state
    if in_force.spec.aborted and not state.finished:
        return "its deployment is being aborted"
    if reason := start.why_unreleased(in_force):
        return reason
    deployments = view.index(DeploymentsByService)[service.metadata.key].values()
    across = any(each.spec.rollout and not each.status.state.finished for each in deployments)
    superseded = state is DeploymentState.CANCELLED
    if across and in_force.spec.rollout and (superseded or not state.finished):
        return "its rollout across regions is under way"
    version = current_version(view, service)
    revisions = version.contents | untried_revisions(view, version, retry)
    problem = why_unusable(view, service.metadata.namespace or "", version.spec, revisions)
    return problem and f"it {problem}"
