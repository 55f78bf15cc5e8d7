"""Joining this region with another, and parting them."""

from urllib.parse import urlsplit

from covey.bus.cache.view import View
from covey.controllers.domain.regions.coordination import counted, gone_from
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Metadata
from covey.schemas.errors import NotAllowed
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.region import Invitation, Region, RegionSpec


def add_region(
    view: View, here: str, invitation: Invitation, decision: Decision, moment: Moment
) -> Region:
    """Adding a region again replaces its key and credentials."""
    if invitation.name == here:
        raise NotAllowed(f"this region is itself called {here}; each needs its own name")
    uid = moment.new_uid()
    servers = (urlsplit(url.strip()) for url in invitation.nats_url.split(","))
    spec = RegionSpec(
        public_key=invitation.public_key,
        address=",".join(server.netloc.rpartition("@")[2] for server in servers),
        credentials=f"region/{uid}",
    )
    decision.private[spec.credentials] = invitation.nats_url.encode()
    if known := view.get(Region, invitation.name):
        decision.private[known.spec.credentials] = None
        return decision.update(known, spec=spec)
    metadata = Metadata(name=invitation.name, uid=uid, created_at=moment.now)
    return decision.create(Region(metadata=metadata, spec=spec))


def remove_region(
    view: View, here: str, region: Region, decision: Decision, *, force: bool = False
) -> None:
    name = region.metadata.name
    shared = sorted(
        key for key, each in view.all(Federation).items() if {here, name} <= set(counted(each))
    )
    if shared:
        raise NotAllowed(
            f"{name} still runs {', '.join(shared[:5])} with this region; drop it from their "
            "regions, skip it, or delete them here first"
        )
    unheard = sorted(key for key, each in view.all(Federation).items() if _unheard(each, name))
    if unheard and not force:
        raise NotAllowed(
            f"{name} has not confirmed that it deleted {', '.join(unheard[:5])}, and never will "
            "once the regions are parted; try again when it can be reached, or add --force if it "
            "is gone for good"
        )
    decision.private[region.spec.credentials] = None
    decision.delete(region)


def _unheard(federation: Federation, region: str) -> bool:
    lost_in = 0 if region in federation.plan.regions else gone_from(federation).get(region, 0)
    return lost_in > federation.ledger.cleared.get(region, 0)
