"""Whom a process trusts when it connects over TLS."""

import ssl
from functools import cache
from pathlib import Path

from ..schemas import CoveyError


@cache
def client_context(ca_file: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise CoveyError(f"COVEY_CA_FILE: cannot use {ca_file}: {error.strerror}") from error
