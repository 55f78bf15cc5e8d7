"""Whether a service is a multi-region one, and the state of its rollout, as this region knows."""

from dataclasses import replace

from covey.bus.cache.view import View
from covey.controllers.domain.regions import coordination
from covey.controllers.domain.regions.plans import deployment_key
from covey.controllers.domain.regions.requests import under_way
from covey.controllers.domain.services.replicas import count_in, localized, with_default_count
from covey.controllers.domain.services.versions import current_deployment
from covey.schemas import Deployment, Manifest, Metadata, Service
from covey.schemas.api.regions import RegionalRollout, RegionRow, Verdict
from covey.schemas.api.served import served_report
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.region import Contact, Region
from covey.schemas.objects.service import Rollout

NOT_JOINED = "it is not joined with this region"


def listed_regions(manifest: Manifest | None) -> list[str]:
    multiregion = manifest and manifest.spec.multiregion
    return [region.name for region in multiregion.regions] if multiregion else []


def federation_of(view: View, key: str, here: str) -> Federation | None:
    """The service's federation, unless the name now belongs to a service of this region alone."""
    federation, service = view.get(Federation, key), view.get(Service, key)
    if federation is None or service is None or service.rollout.region:
        return federation
    if here not in federation.plan.regions:
        return None
    # The rollout has not reached this region's service, and may have ended before it could.
    ours = view.get(Deployment, deployment_key(federation))
    in_force = current_deployment(view, service)
    made, other = ours and ours.metadata.created_at, in_force.metadata.created_at
    is_newest = made and other and made > other
    return federation if is_newest or in_progress(federation, here) else None


def unfinished_here(federation: Federation, here: str) -> bool:
    return here in federation.plan.regions and not coordination.state_of(federation, here).finished


def in_progress(federation: Federation, here: str) -> bool:
    """Whether the rollout is under way, if only in this region after it was skipped."""
    return under_way(federation) or unfinished_here(federation, here)


def as_written(view: View, manifest: Manifest, here: str) -> Manifest:
    """A service that was read here and is sent back stands for the manifest that made it."""
    key, spec = manifest.metadata.key, manifest.spec
    federation, service = view.get(Federation, key), view.get(Service, key)
    written = federation and federation.plan.manifest
    if not written:
        return manifest
    stored = with_default_count(localized(written.spec, here), service, here)
    if replace(written, spec=stored) == manifest:
        return written
    shared = replace(spec, replicas=None)
    if written.spec.replicas is None and count_in(shared, here) == spec.replicas == stored.replicas:
        # That is this region's count, and the regions that have none of their own keep theirs.
        return replace(manifest, spec=shared)
    return manifest


def planned_service(federation: Federation, here: str, live: Service | None = None) -> Service:
    """What a region whose turn has not come is going to have. It has no uid yet."""
    manifest = federation.plan.manifest
    assert manifest, "a deletion plans no service"
    wanted, deployment = manifest.metadata, deployment_key(federation).partition("/")[2]
    return Service(
        metadata=Metadata(
            name=wanted.name, namespace=wanted.namespace, labels=wanted.labels, generation=0
        ),
        spec=with_default_count(localized(manifest.spec, here), live, here),
        rollout=Rollout(version=1, deployment=deployment, region=here),
    )


def contact_with(view: View, name: str, here: str) -> Contact:
    if name == here:
        return Contact(reachable=True, reason="")
    peer = view.get(Region, name)
    return peer.status if peer else Contact(reason=NOT_JOINED)


def regional_rollout(
    view: View, federation: Federation, here: str, *, watched: bool
) -> RegionalRollout:
    plan, verdict = federation.plan, Verdict.OPEN
    if coordination.succeeded(federation):
        verdict = Verdict.SUCCESSFUL
    elif coordination.cannot_succeed(federation):
        verdict = Verdict.UNSUCCESSFUL
    # The audience also holds regions that were dropped long ago.
    before = listed_regions(plan.previous) if plan.manifest else sorted(federation.ledger.audience)
    names = dict.fromkeys([*plan.regions, *before])
    return RegionalRollout(
        name=federation.metadata.name,
        namespace=federation.metadata.namespace or "",
        id=plan.id,
        revision=federation.metadata.revision or 0,
        deleting=plan.manifest is None,
        verdict=verdict,
        under_way=under_way(federation),
        region=here,
        watched=watched,
        regions=tuple(_row(federation, name, contact_with(view, name, here)) for name in names),
    )


def _row(federation: Federation, name: str, contact: Contact) -> RegionRow:
    requests = federation.ledger.requests
    return RegionRow(
        name=name,
        state=coordination.state_of(federation, name),
        skipped=name in requests.skipped,
        dropped=name not in federation.plan.regions,
        promoted=name in requests.promoted,
        aborted=name in requests.aborted,
        reachable=contact.reachable,
        problem=None if contact.reachable else contact.reason,
        last_heard=contact.last_heard,
        report=served_report(federation.ledger.reports.get(name)),
    )
