"""Settings that every process shares. Each is read from a `COVEY_` environment variable."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from ..schemas import CoveyError
from ..schemas.names import check_name
from .keyring import check_keys


class ProcessSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="COVEY_", env_ignore_empty=True, frozen=True)

    region: Annotated[str, AfterValidator(check_name)] = "local"
    nats_url: str = "nats://127.0.0.1:4222"
    """Several servers are separated by commas."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """Read the environment. A flag that is not None takes precedence."""
        try:
            return cls(**{name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            problems = [
                f"COVEY_{str(problem['loc'][0]).upper()}: "
                + problem["msg"].removeprefix("Value error, ")
                for problem in error.errors()
            ]
            raise CoveyError("\n".join(problems)) from None


class ControlPlaneSettings(ProcessSettings):
    redis_url: str = "redis://127.0.0.1:6379"
    secrets_key: Annotated[str, AfterValidator(check_keys)] | None = Field(default=None, repr=False)
    """Keys for secrets, separated by commas. The first encrypts."""
