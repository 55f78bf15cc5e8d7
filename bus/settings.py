"""Settings of the processes that use the store: the API and the controllers."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field, model_validator

from covey.bus.crypto.keyring import check_keys
from covey.common.settings import ProcessSettings


def _check_seed(seed: str) -> str:
    if len(seed.strip()) < 32:
        raise ValueError(
            "must be at least 32 random characters; `covey secret new-key` prints some"
        )
    return seed.strip()


class ControlPlaneSettings(ProcessSettings):
    redis_url: str = "redis://127.0.0.1:6379"
    redis_replicas: Annotated[int, Field(ge=0)] = 0
    """How many replicas of Redis must have a write before it is acknowledged. With a Sentinel
    URL it is 1 unless it is set."""
    secrets_key: Annotated[str, AfterValidator(check_keys)] | None = Field(default=None, repr=False)
    """Keys for secrets, separated by commas. The first encrypts."""
    cluster_seed: Annotated[str, AfterValidator(_check_seed)] | None = Field(
        default=None, repr=False
    )
    """Decides the key and the first join secret of a store that has none yet."""

    @model_validator(mode="before")
    @classmethod
    def _wait_for_a_replica_with_sentinel(cls, given: dict[str, Any]) -> dict[str, Any]:
        scheme = str(given.get("redis_url", "")).partition("://")[0]
        return {"redis_replicas": 1} | given if scheme.lower().endswith("+sentinel") else given
