"""What a rollout is for, beyond its spec."""

from collections.abc import Mapping
from typing import NamedTuple


class RolloutOptions(NamedTuple):
    region: str | None = None
    """This region's name, if the service is a multi-region one."""
    counter: int = 0
    deployment: str | None = None
    """The name of a multi-region rollout's deployment, which the caller writes."""
    rollback_to: int | None = None
    automatic: bool = False
    keep_secrets: bool = False
    """The rollback has its cause in another region, so this one's secrets are not to blame."""
    undo: bool = False
    """It returns to an earlier multi-region manifest, whose version here is not known."""
    restart: bool = False
    contents: Mapping[str, str] | None = None
    """The revisions of secrets and configs to use, if this rollout is for those."""
    scaling: bool = False
    awaits: tuple[str, ...] = ()
    """The service's dependencies in the same apply."""
    hook_elsewhere: bool = False
    """Another region runs the hook for all."""
