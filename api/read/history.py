"""A service's versions: what each one changed, and how its deployment ended."""

from covey.bus.cache.view import View
from covey.controllers.domain.indexes import DeploymentsByService, VersionsByOwner
from covey.controllers.domain.services.versions import content_changes, spec_changes
from covey.schemas import Run, Service
from covey.schemas.api.core import History, SpecChange, VersionRecord
from covey.schemas.objects.metadata import object_key
from covey.schemas.objects.service import ImagePins


def history(view: View, service: Service) -> History:
    # A multi-region rollout that changes no task has a later deployment of the same version.
    newest_first = sorted(
        view.index(DeploymentsByService)[service.metadata.key].values(),
        key=lambda deployment: deployment.status.started_at or deployment.status.progress_at,
        reverse=True,
    )
    deployments = {
        deployment.spec.version: deployment
        for deployment in newest_first
        if deployment.metadata.owner_uid == service.metadata.uid
    }
    versions = {
        version.metadata.generation or 0: version
        for version in view.index(VersionsByOwner)[service.metadata.key].values()
        if version.metadata.owner_uid == service.metadata.uid
    }
    records: list[VersionRecord] = []
    before = None
    for number, version in sorted(versions.items()):
        deployment, pins = deployments.get(number), view.get(ImagePins, version.metadata.key)
        changes = spec_changes(before.spec, version.spec) if before else []
        changes += content_changes(before.contents, version.contents) if before else []
        hook = deployment and deployment.spec.hook
        run = view.get(Run, object_key(service.metadata.namespace, hook)) if hook else None
        record = VersionRecord(
            version=number,
            created_at=version.metadata.created_at,
            deployment=deployment and deployment.metadata.name,
            state=deployment and deployment.status.state,
            reason=deployment.status.reason if deployment else "",
            untried=deployment is not None and deployment.status.untried,
            rollback_to=deployment and deployment.spec.rollback_to,
            restart=version.restarted_in == number,
            compared_with=before and before.metadata.generation,
            changes=tuple(SpecChange(**change._asdict()) for change in changes),
            changed_by=version.metadata.changed_by,
            requests=deployment.spec.requests if deployment else (),
            images=pins and pins.spec.images,
            hook=hook,
            hook_state=run and run.status.state,
        )
        records.append(record)
        before = version
    return History(items=tuple(records))
