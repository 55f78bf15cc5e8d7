"""What an apply does with a service's volumes, by the view from before it."""

from collections.abc import Set
from dataclasses import replace

from covey.bus.cache.view import View
from covey.controllers.domain.indexes import grouping
from covey.controllers.domain.services.eligible_nodes import EligibleNodes, Requirements
from covey.schemas import Mode, Service
from covey.schemas.manifest.volume_changes import VolumeChanges, volume_changes
from covey.schemas.objects.volume import Volume
from covey.schemas.objects.volume_inventory import ROLL_CALL, RollCall

VolumesByService = grouping(Volume, lambda volume: volume.service_key)


def volumes_changed(view: View, before: Service | None, after: Service) -> VolumeChanges | None:
    changes = volume_changes(
        after.metadata.name,
        before.spec if before else None,
        after.spec,
        view.index(VolumesByService)[after.metadata.key].values(),
        (_nodes_of(view, before), _nodes_of(view, after)),
    )
    call = view.get(RollCall, ROLL_CALL)
    if changes and changes.new and call and (call.spec.listening or call.spec.awaited):
        return replace(changes, awaiting_nodes=True)
    return changes


def _nodes_of(view: View, service: Service | None) -> Set[str]:
    if service is None or service.spec.mode is not Mode.GLOBAL:
        return frozenset()
    return view.index(EligibleNodes)[Requirements.of(service.spec, service.metadata.namespace)]
