"""Where tasks are placed, and how they are restarted, updated and given up on."""

from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta
from typing import Annotated, Literal, Self

from covey.schemas.base import model
from covey.schemas.manifest.constraints import check_attribute, check_constraint
from covey.schemas.manifest.limits import MAX_COUNT, MAX_DEPENDENCIES, MAX_REPLICAS, MAX_RETRIES
from covey.schemas.manifest.models.program import Resources
from covey.schemas.manifest.rules import (
    Command,
    Count,
    Name,
    PositiveDuration,
    Rule,
    Scope,
    Unambiguous,
    Violations,
    at_most,
    between,
    cross_check,
)
from covey.schemas.manifest.values import check_command
from covey.schemas.units import Duration, format_duration

_NO_LIMIT = "; leave it out for no limit"
_DEFAULT_AFTER = {"wait": timedelta(hours=1), "fence": timedelta(minutes=1)}
_SHORTEST_FENCE = timedelta(seconds=1)
_MOST_ATTEMPTS_IN_WINDOW = 1000
"""A task's record holds the time of each."""

_Constraint = Annotated[str, Rule(check_constraint)]
_Attribute = Annotated[str, Rule(check_attribute)]

Condition = Literal["started", "ready", "completed"]
Dependencies = Annotated[
    dict[Name, Condition], at_most(MAX_DEPENDENCIES, "dependencies"), Unambiguous
]


def _distinct(items: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(items)) < len(items):
        raise ValueError("lists the same entry twice")
    return items


@model
class PlacementRules:
    constraints: Annotated[tuple[_Constraint, ...], Unambiguous] = ()
    """Conditions that a node must meet, such as "node.labels.zone != c"."""
    spread: Annotated[tuple[_Attribute, ...], Rule(_distinct), Unambiguous] = ()
    """Attributes to even the tasks out over, such as node.labels.zone."""
    strategy: Literal["spread", "binpack"] = "spread"
    """spread evens tasks out over nodes, and binpack fills nodes up."""
    max_per_node: Annotated[Count | None, between(1, MAX_REPLICAS, _NO_LIMIT), Unambiguous] = None
    """The most tasks of this service on one node."""


@model
class RestartPolicy:
    when: Literal["always", "on-failure", "never"] = "always"
    """Which exits lead to a restart."""
    delay: Duration = timedelta(seconds=1)
    """The wait before a restart. It doubles each time, and resets after a stable run."""
    max_delay: Duration = timedelta(minutes=1)
    """Where the doubling stops."""
    attempts: Annotated[Count | None, between(0, MAX_COUNT, _NO_LIMIT)] = None
    """Restarts allowed, per slot and per version. Left out, there is no limit."""
    window: PositiveDuration | None = None
    """Count only the restarts within this time towards attempts. Left out, all of them count."""

    def with_defaults(self, given: Collection[str]) -> Self:
        raised = self.delay > self.max_delay and "maxDelay" not in given
        return replace(self, max_delay=self.delay) if raised else self

    @cross_check
    def _delays_in_order(self, scope: Scope) -> Violations:
        if self.delay > self.max_delay and scope.valid("delay", "maxDelay"):
            yield "maxDelay", f"must be at least delay, which is {format_duration(self.delay)}"

    @cross_check
    def _attempts_fit_window(self, scope: Scope) -> Violations:
        if self.window and (self.attempts or 0) > _MOST_ATTEMPTS_IN_WINDOW:
            yield "attempts", f"must be at most {_MOST_ATTEMPTS_IN_WINDOW} with a window{_NO_LIMIT}"


@model
class DisconnectPolicy:
    policy: Literal["replace", "wait", "fence"] = "replace"
    """replace them at once, wait for the node, or fence so that no slot runs twice."""
    after: Duration | None = None
    """How long wait waits (1h), or the length of fence's lease (1m)."""

    def with_defaults(self, given: Collection[str]) -> Self:
        return self if "after" in given else replace(self, after=_DEFAULT_AFTER.get(self.policy))

    @cross_check
    def _after_fits_policy(self, scope: Scope) -> Violations:
        if self.after is None:
            return
        if self.policy == "replace" and scope.valid("policy"):
            yield "after", "goes only with the policies wait and fence"
        if self.policy == "fence" and self.after < _SHORTEST_FENCE:
            yield "after", f"must be at least {format_duration(_SHORTEST_FENCE)} with fence"


@model
class Hook:
    command: Annotated[Command, Rule(check_command)]
    """It runs with the new version's image, environment and secrets."""
    timeout: PositiveDuration = timedelta(minutes=10)
    """How long one attempt may run."""
    retries: Annotated[Count, between(0, MAX_RETRIES)] = 0
    """More starts after a failure. With 0, it starts at most once."""
    resources: Resources | None = None
    """Reserved for it while it runs. By default, what the main program reserves."""
    regions: Literal["each", "first"] | None = None
    """With multiregion: whether it runs in each region, or only in the first."""


@model
class UpdatePolicy:
    parallelism: Annotated[Count, between(1, MAX_REPLICAS)] = 1
    """How many slots are updated or drained at a time."""
    order: Literal["stop-first", "start-first"] = "stop-first"
    """Whether the old task stops before the new one starts."""
    delay: Duration | None = None
    """The wait after one batch of slots is updated, before the next begins."""
    min_healthy: Annotated[Duration, Unambiguous] = timedelta(seconds=5)
    """How long a new task must stay ready."""
    first_min_healthy: Annotated[Duration | None, Unambiguous] = None
    """Takes the place of minHealthy in a service's first deployment."""
    deadline: PositiveDuration = timedelta(minutes=10)
    """The time allowed without progress before the deployment fails."""
    canaries: Annotated[Count, between(0, MAX_REPLICAS), Unambiguous] = 0
    """New tasks to try beside the old ones before the rest move."""
    auto_promote: Annotated[bool, Unambiguous] = False
    """Go on as soon as the canaries are healthy."""
    on_failure: Literal["rollback", "halt"] = "rollback"
    """What a failed deployment does."""
    before: Annotated[Hook | None, Unambiguous] = None
    """A command, such as a migration, that runs once before any task of a new version."""

    def min_healthy_in(self, *, first: bool) -> timedelta:
        """For a service's first deployment, or for a later one."""
        return (
            self.first_min_healthy
            if first and self.first_min_healthy is not None
            else self.min_healthy
        )

    @cross_check
    def _time_to_succeed(self, scope: Scope) -> Violations:
        waits = {"minHealthy": self.min_healthy, "firstMinHealthy": self.first_min_healthy}
        for name, wait in waits.items():
            if wait and wait >= self.deadline and scope.valid(name, "deadline"):
                message = (
                    f"{name} ({format_duration(wait)}) must be shorter than deadline "
                    f"({format_duration(self.deadline)}), or no deployment could succeed"
                )
                yield ("deadline" if scope.given("deadline") else name), message

    @cross_check
    def _canaries_to_promote(self, scope: Scope) -> Violations:
        if self.auto_promote and not self.canaries and scope.valid("canaries"):
            yield "autoPromote", "needs canaries to promote"
