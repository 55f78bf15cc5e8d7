"""The services that use a secret or config, and whether each has its current value."""

from collections.abc import Iterator

from covey.api.multiregion.state import unfinished_here
from covey.bus.cache.view import View
from covey.controllers.domain.indexes import DeploymentsByService, TasksByVersion
from covey.controllers.domain.rollouts.secret_refresh import why_deferred
from covey.controllers.domain.secrets import ServicesByContent
from covey.controllers.domain.services.versions import current_version
from covey.schemas import Config, Job, Secret, Service, ServiceVersion
from covey.schemas.api.secrets import ContentUser
from covey.schemas.errors import NotAllowed, some_of
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.secrets import content_key, keys_used


def users_of(view: View, obj: Secret | Config) -> tuple[ContentUser, ...]:
    content = content_key(type(obj), obj.metadata.name)
    keys = sorted(view.index(ServicesByContent).using(obj.metadata.namespace, content))
    return tuple(_user(view, view.all(Service)[key], content, obj.spec.revision) for key in keys)


def refuse_if_in_use(view: View, obj: Secret | Config, here: str) -> None:
    if holders := sorted(set(_holders(view, obj, here))):
        raise NotAllowed(
            f"{type(obj).__name__.lower()} {obj.metadata.name} is in use by "
            f"{some_of(holders)}; first apply a manifest without it for each"
        )


def _holders(view: View, obj: Secret | Config, here: str) -> Iterator[str]:
    namespace, content = obj.metadata.namespace, content_key(type(obj), obj.metadata.name)
    for key in view.index(ServicesByContent).using(namespace, content):
        yield view.all(Service)[key].metadata.name
    for job in view.all(Job).values():
        if job.metadata.namespace == namespace and content in keys_used(job.spec.task):
            yield job.metadata.name
    for key, version in view.all(ServiceVersion).items():
        if version.metadata.namespace == namespace and content in version.contents:
            tasks = view.index(TasksByVersion)[key].values()
            yield from (task.spec.service for task in tasks if task.wanted and not task.finished)
    for federation in view.all(Federation).values():
        manifest = federation.plan.manifest
        if manifest and manifest.metadata.namespace == namespace:
            used = content in keys_used(manifest.spec.task)
            if used and unfinished_here(federation, here):
                yield manifest.metadata.name


def _user(view: View, service: Service, content: str, revision: str) -> ContentUser:
    version, behind = current_version(view, service), None
    if version.passed_over.get(content) == revision:
        cause = why_deferred(view, service, content)
        when = f", but not while {cause}" if cause else ""
        behind = f"it was rolled back to an earlier value; setting this one again retries it{when}"
    elif version.contents.get(content) != revision:
        cause = why_deferred(view, service)
        behind = f"it follows later, because {cause}" if cause else "its rollout is about to begin"

    def has_it(number: int) -> bool:
        deployed = view.get(ServiceVersion, service.version_key(number))
        return deployed is not None and deployed.contents.get(content) == revision

    # The start of the latest try: by now a rollback may have taken its place.
    bringing = (
        deployment
        for deployment in view.index(DeploymentsByService)[service.metadata.key].values()
        if deployment.metadata.owner == service.as_owner
        and has_it(deployment.spec.version)
        and not has_it(deployment.spec.version - 1)
    )
    first = max(bringing, key=lambda deployment: deployment.spec.version, default=None)
    return ContentUser(
        name=service.metadata.name,
        uid=service.metadata.uid,
        version=first.spec.version if first and not behind else service.rollout.version,
        deployment=first and first.metadata.name,
        behind=behind,
    )
