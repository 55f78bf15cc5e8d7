"""The fields in which a manifest differs from the stored service."""

from collections.abc import Iterator
from dataclasses import replace

from covey.controllers.domain.services.versions import spec_changes, version_spec
from covey.schemas import Service, ServiceSpec
from covey.schemas.api.plan import Difference
from covey.schemas.manifest.diff import Effect
from covey.schemas.manifest.models.task import Network, TaskTemplate


def differences(old: Service | None, new: Service) -> Iterator[Difference]:
    """For a new service, the fields that are not at their defaults. It has no tasks to affect."""
    before, after = old.metadata.labels if old else {}, new.metadata.labels
    for key in before | after:
        if (was := before.get(key)) != (now := after.get(key)):
            yield Difference(path=f"metadata.labels.{key}", old=was, new=now, effect=Effect.NONE)
    base = _in_force(old) if old else _blank(new.spec.task)
    for path, was, now, effect in spec_changes(base, _in_force(new)):
        if old:
            yield Difference(path=path, old=was, new=now, effect=effect)
        else:
            yield Difference(path=path, new=now, effect=Effect.NONE)


def _blank(task: TaskTemplate) -> ServiceSpec:
    """The defaults, of which the network's depends on whether there is an image."""
    usual = TaskTemplate(image=task.image).network_mode
    mode = task.network.mode and usual
    return ServiceSpec(task=TaskTemplate(network=Network(mode=mode)))


def _in_force(service: Service) -> ServiceSpec:
    """With this region's `env`, and with its count in `replicas` alone."""
    spec, here = service.spec, service.rollout.region
    if rules := spec.multiregion:
        listed = tuple(replace(r, replicas=None) if r.name == here else r for r in rules.regions)
        rules = replace(rules, regions=listed)
    return replace(spec, task=version_spec(spec, here).task, multiregion=rules)
