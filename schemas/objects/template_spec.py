"""What it takes to place and run a task, whatever kind of object owns it."""

from typing import Protocol

from covey.schemas.manifest.models.policies import DisconnectPolicy, PlacementRules, RestartPolicy
from covey.schemas.manifest.models.task import TaskTemplate


class TemplateSpec(Protocol):
    """The fields of a stored version's spec that the scheduler, dispatcher and agent may read."""

    @property
    def task(self) -> TaskTemplate: ...

    @property
    def placement(self) -> PlacementRules: ...

    @property
    def disconnect(self) -> DisconnectPolicy: ...

    @property
    def restart(self) -> RestartPolicy:
        """The agent reads it only to learn whether the program may safely run again."""
        ...
