"""A service as users write it."""

from collections.abc import Iterator
from dataclasses import field
from datetime import timedelta
from enum import StrEnum
from typing import Annotated, Literal

from covey.schemas.base import model
from covey.schemas.errors import quoted
from covey.schemas.manifest.diff import BY_FIELD, IN_PLACE, NO_EFFECT, REPLACES
from covey.schemas.manifest.limits import MAX_COUNT, MAX_REGIONS, MAX_REPLICAS
from covey.schemas.manifest.models.metadata import ManifestMetadata
from covey.schemas.manifest.models.policies import (
    Condition,
    Dependencies,
    DisconnectPolicy,
    PlacementRules,
    RestartPolicy,
    UpdatePolicy,
)
from covey.schemas.manifest.models.port_rules import no_such_port
from covey.schemas.manifest.models.program import already_set
from covey.schemas.manifest.models.task import TaskTemplate
from covey.schemas.manifest.rules import (
    Count,
    Name,
    Path,
    Rule,
    Scope,
    Unambiguous,
    VariableName,
    Violations,
    between,
    cross_check,
)
from covey.schemas.names import check_printable
from covey.schemas.units import Duration

_Replicas = Annotated[Count, between(0, MAX_REPLICAS)]


class Mode(StrEnum):
    REPLICATED = "replicated"
    GLOBAL = "global"


def _check_tag(tag: str) -> str:
    if not tag:
        raise ValueError("a tag must be printable text")
    return check_printable(tag, "a tag")


@model
class Endpoint:
    port: str
    """The name of one of the task's ports."""
    tags: tuple[Annotated[str, Rule(_check_tag)], ...] = ()
    """Text for load balancers and other readers of discovery."""


@model
class RegionOverride:
    name: Name
    """The region's name."""
    replicas: _Replicas | None = None
    """Replaces spec.replicas in this region."""
    env: dict[VariableName, str] = field(default_factory=dict[str, str])
    """Added to task.env in this region, and wins over it."""


def _check_regions(regions: tuple[RegionOverride, ...]) -> tuple[RegionOverride, ...]:
    if not 1 <= len(regions) <= MAX_REGIONS:
        raise ValueError(f"must list from 1 to {MAX_REGIONS} regions, as in [{{name: east}}]")
    return regions


@model
class MultiRegion:
    max_parallel: Annotated[Count, between(0, MAX_COUNT)] = 0
    """How many regions roll at a time. 0 is all."""
    on_failure: Literal["fail-remaining", "fail-all", "fail-local"] = "fail-remaining"
    """Which regions fail when one does."""
    bake: Duration = timedelta()
    """How long a region must stay healthy before it counts as done."""
    regions: Annotated[tuple[RegionOverride, ...], Rule(_check_regions), Unambiguous]
    """The regions, in the order of the rollout."""

    @cross_check
    def _distinct_regions(self, scope: Scope) -> Violations:
        seen: set[str] = set()
        for index, region in enumerate(self.regions):
            if region.name in seen and scope.valid(("regions", index, "name")):
                yield ("regions", index, "name"), f"{quoted(region.name)} is listed twice"
            seen.add(region.name)


@model
class ServiceSpec:
    """Each field declares what changing it does to a task. That covers all that is inside it."""

    mode: Mode = field(default=Mode.REPLICATED, metadata=REPLACES)
    """replicated runs one task per slot, and global one per eligible node."""
    replicas: _Replicas | None = field(default=None, metadata=NO_EFFECT)
    """How many slots. Left out, the count stays, or starts at 1. Not when global."""
    task: TaskTemplate = field(metadata=BY_FIELD)
    """The main program, its sidecars, and what they share."""
    endpoints: dict[Name, Endpoint] = field(default_factory=dict[str, Endpoint], metadata=IN_PLACE)
    """Ports to publish for discovery, by name."""
    # In place only for a task whose node meets the new rules.
    placement: PlacementRules = field(default_factory=PlacementRules, metadata=IN_PLACE)
    """Which nodes run the tasks."""
    restart: RestartPolicy = field(default_factory=RestartPolicy, metadata=IN_PLACE)
    """What happens when a task ends."""
    disconnect: DisconnectPolicy = field(default_factory=DisconnectPolicy, metadata=REPLACES)
    """What happens to the tasks of a node that is down."""
    update: UpdatePolicy = field(default_factory=UpdatePolicy, metadata=IN_PLACE)
    """How a new version replaces the old one."""
    depends_on: Dependencies = field(default_factory=dict[str, Condition], metadata=NO_EFFECT)
    """What it waits for: services that are started or ready, and jobs that have completed."""
    # A region's `env` takes effect as part of `task.env`, in that region's versions.
    multiregion: MultiRegion | None = field(default=None, metadata=NO_EFFECT)
    """Run in several regions, and roll out across them in order."""

    @property
    def exposed(self) -> tuple[str, ...]:
        """The ports that endpoints name. Sorted."""
        return tuple(sorted({endpoint.port for endpoint in self.endpoints.values()}))

    def _regions_by_path(self) -> Iterator[tuple[Path, RegionOverride]]:
        for index, region in enumerate(self.multiregion.regions if self.multiregion else ()):
            yield ("multiregion", "regions", index), region

    @cross_check
    def _global_has_no_replicas(self, scope: Scope) -> Violations:
        message = "a global service runs one task on each eligible node; leave this out"
        for at, holder in (((), self), *self._regions_by_path()):
            if self.mode is Mode.GLOBAL and holder.replicas is not None:
                yield (*at, "replicas"), message

    @cross_check
    def _region_variables(self, scope: Scope) -> Violations:
        """A region's value takes the place of the task's `env`, but not of any other setter."""
        if not self.multiregion:
            return
        task = scope.at("task")
        setters = {name: at for at, name in self.task.variables() if at[0] != "env"}
        for at, region in self._regions_by_path():
            for name, value in region.env.items():
                path = (*at, "env", name)
                if name in setters:
                    yield path, already_set(name, task.full_path(*setters[name]))
                yield from ((path, each) for each in self.task.template_mistakes(value, task))

    @cross_check
    def _endpoint_ports(self, scope: Scope) -> Violations:
        task = scope.at("task")
        for name, endpoint in self.endpoints.items():
            path = ("endpoints", name, "port")
            if endpoint.port not in self.task.ports and task.parsed("ports") and scope.valid(path):
                yield path, no_such_port(self.task.ports, endpoint.port, task)

    @cross_check
    def _surge_allowed(self, scope: Scope) -> Violations:
        if self.disconnect.policy == "fence":
            conflict = "would run two tasks in a slot, which disconnect.policy fence forbids"
        elif names := self.task.volume_names:
            conflict = f"would run two tasks on the volume {quoted(min(names))}; leave this out"
        else:
            return
        if self.update.order == "start-first":
            yield ("update", "order"), f"start-first {conflict}"
        if self.update.canaries:
            yield ("update", "canaries"), f"canaries {conflict}"

    @cross_check
    def _hook_fits(self, scope: Scope) -> Violations:
        hook, at = self.update.before, ("update", "before")
        if hook is None:
            return
        for index, word in enumerate(hook.command):
            mistakes = self.task.template_mistakes(word, scope.at("task"))
            yield from (((*at, "command", index), each) for each in mistakes)
        if not scope.valid((*at, "regions"), "multiregion"):
            return
        if self.multiregion and hook.regions is None:
            advice = "each if every region has its own database, or first if they share one"
            yield (*at, "regions"), f"is required with multiregion; write {advice}"

    @cross_check
    def _canaries_fit(self, scope: Scope) -> Violations:
        too_many = self.replicas and self.update.canaries > self.replicas
        # Regions differ in size, and each uses no more canaries than it has slots.
        if too_many and not self.multiregion and scope.valid("mode", "replicas"):
            yield ("update", "canaries"), f"must be at most replicas, which is {self.replicas}"


@model
class Manifest:
    api_version: Literal["covey/v1"] = "covey/v1"
    """The version of this format."""
    kind: Literal["Service"] = "Service"
    """What kind of object this is."""
    metadata: ManifestMetadata
    """The service's name and labels."""
    spec: ServiceSpec
    """What to run, where, and how to update it."""
