"""A service's count of replicas in one region, which a spec may leave as it is."""

from dataclasses import replace

from covey.schemas import Mode, Service, ServiceSpec
from covey.schemas.manifest.models.service import RegionOverride


def count_in(spec: ServiceSpec, region: str | None) -> int | None:
    """The count that a manifest gives the region, if it gives one."""
    own = override_of(spec, region)
    return spec.replicas if own is None or own.replicas is None else own.replicas


def localized(spec: ServiceSpec, here: str) -> ServiceSpec:
    """The spec with this region's `replicas`. The others' are explicit, so it can be reapplied."""
    rules, own = spec.multiregion, override_of(spec, here)
    if rules is None or own is None or own.replicas is None:
        return spec
    explicit = tuple(replace(each, replicas=count_in(spec, each.name)) for each in rules.regions)
    return replace(spec, replicas=own.replicas, multiregion=replace(rules, regions=explicit))


def with_count(spec: ServiceSpec, region: str | None, replicas: int | None) -> ServiceSpec:
    """A localized spec with another count for this region, and the same for the others."""
    rules, own = spec.multiregion, override_of(spec, region)
    if rules is None or own is None or replicas == spec.replicas:
        return replace(spec, replicas=replicas)
    listed = tuple(replace(own, replicas=replicas) if r is own else r for r in rules.regions)
    spec = replace(spec, multiregion=replace(rules, regions=listed))
    return localized(spec, own.name) if own.replicas is None else replace(spec, replicas=replicas)


def with_live_count(spec: ServiceSpec, service: Service | None, region: str | None) -> ServiceSpec:
    """The localized spec with the count that the service has now. A new service has 1."""
    if spec.mode is Mode.GLOBAL:
        return spec
    return with_count(spec, region, service.spec.replicas if service else 1)


def with_default_count(
    spec: ServiceSpec, service: Service | None, region: str | None
) -> ServiceSpec:
    return with_live_count(spec, service, region) if spec.replicas is None else spec


def override_of(spec: ServiceSpec, region: str | None) -> RegionOverride | None:
    listed = spec.multiregion.regions if spec.multiregion else ()
    return next((each for each in listed if each.name == region), None)
