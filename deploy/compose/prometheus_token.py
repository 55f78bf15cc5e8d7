"""Gives Prometheus a viewer's token, unless it has one that the store knows."""

import asyncio
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from covey.client import Client, ClientError, NotFound, Unauthorized, Unavailable
from covey.schemas.objects.token import Role

API, NAME = "https://api:7700", "compose-prometheus"
CLIENT, TOKEN = Path("/etc/covey/client"), Path("/etc/covey/prometheus/token")
TIMEOUT_SECONDS = 300


def connect(token_file: Path) -> Client:
    return Client(API, token_file.read_text().strip(), CLIENT / "ca.crt")


async def ensure_token() -> None:
    with suppress(FileNotFoundError, Unauthorized):
        async with connect(TOKEN) as prometheus:
            await prometheus.whoami()
            return
    async with connect(CLIENT / "token") as admin:
        with suppress(NotFound):
            await admin.revoke_token(NAME)
        issued = await admin.create_token(NAME, Role.VIEWER)
    temporary = TOKEN.with_name(".token")
    temporary.write_text(issued.token)
    temporary.replace(TOKEN)


def main() -> None:
    os.umask(0o027)
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        try:
            return asyncio.run(ensure_token())
        except ClientError as error:
            if not isinstance(error, Unavailable) or time.monotonic() > deadline:
                sys.exit(f"cannot get a token for Prometheus: {error}")
            time.sleep(1)


if __name__ == "__main__":
    main()
