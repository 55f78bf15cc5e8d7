"""Settings of the API process."""

from typing import Annotated

from pydantic import AfterValidator

from ..bus.settings import ControlPlaneSettings


def _fits_in_a_header(token: str) -> str:
    token = token.strip()  # A token read from a file usually ends in a newline.
    if not (token and token.isascii() and token.isprintable()):
        raise ValueError("must be printable ASCII")
    return token


class ApiSettings(ControlPlaneSettings):
    listen: str = "127.0.0.1:7700"
    """HOST:PORT."""
    admin_token: Annotated[str, AfterValidator(_fits_in_a_header)]
    """The bearer token that every request for data must carry."""
