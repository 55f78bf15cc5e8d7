"""Settings that every process shares. Each is read from a `COVEY_` environment variable."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from covey.schemas import CoveyError
from covey.schemas.names import check_name


def _env_files() -> list[Path]:
    paths = [Path(name) for name in os.environ.get("COVEY_ENV_FILE", "").split(",") if name]
    for path in paths:
        try:
            path.read_text()  # pydantic-settings would pass over a missing one in silence.
        except (OSError, UnicodeError) as error:
            problem = error.strerror if isinstance(error, OSError) else "it is not text"
            raise CoveyError(f"COVEY_ENV_FILE: cannot read {path}: {problem}") from None
    return paths


class ProcessSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="COVEY_", env_ignore_empty=True, frozen=True, extra="ignore"
    )

    region: Annotated[str, AfterValidator(check_name)] = "local"
    nats_url: str = "nats://127.0.0.1:4222"
    """Several servers are separated by commas."""
    ca_file: Path | None = None
    """Whom to trust for `rediss://` and `tls://`. By default, the system's authorities."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """Read COVEY_ENV_FILE's files, then the environment, then the flags that are not None."""
        given = {name: value for name, value in flags.items() if value is not None}
        given["_env_file"] = _env_files()
        try:
            return cls(**given)
        except ValidationError as error:
            problems = [
                f"COVEY_{str(problem['loc'][0]).upper()}: "
                + problem["msg"].removeprefix("Value error, ")
                for problem in error.errors()
            ]
            raise CoveyError("\n".join(problems)) from None
