"""`covey backup` and `covey restore`."""

import os
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from covey.bus.backup.file import BackupContents, header_of, unpack
from covey.bus.backup.restore import disable_tokens, replace_join_token, restore_backup
from covey.bus.crypto.keyring import Keyring
from covey.bus.settings import ControlPlaneSettings
from covey.bus.store.client import Store
from covey.cli.connection import connect
from covey.cli.exits import UsageError
from covey.cli.options import Region
from covey.cli.output.backup_advice import after_restore, inventory
from covey.cli.output.text import say, warn
from covey.common.files import replace_file
from covey.controllers.domain.volumes.recovery import await_every_node
from covey.controllers.orchestration.restore import end_unplaced
from covey.schemas import CoveyError
from covey.schemas.api.backup import BadBackup, parse_backup
from covey.schemas.base import to_json

File = Annotated[str, Parameter(allow_leading_hyphen=True)]

_REDIS_SECONDS = 60


async def backup(file: File, /, *, region: Region = None) -> None:
    """Save a consistent copy of the region's state, while it runs. It needs an admin's token.

    The file holds the cluster's own key, so keep it private. Secrets stay encrypted:
    COVEY_SECRETS_KEY is not in it, and neither is the data of volumes.

    Parameters
    ----------
    file
        Where to write it, or - for stdout. A file that is there is replaced.
    """
    _check_argument(file)
    if file == "-" and sys.stdout.isatty():
        raise UsageError("a backup is not for a terminal; name a file, or redirect stdout")
    async with connect(region) as client:
        taken = await client.backup()
    header = header_of(taken)
    if file == "-":
        sys.stdout.buffer.write(to_json(taken))
        sys.stdout.buffer.flush()
        warn(f"Saved region {header.region}: {inventory(header)}.")
    else:
        _write(file, to_json(taken))
        say(f"Saved region {header.region} to {file}: {inventory(header)}.")


async def restore(file: File, /, *, keep_tokens: bool = False) -> None:
    """Put a backup into a store that has no services, in the place of all else that it holds.

    It goes straight to Redis, by COVEY_REDIS_URL or the controllers' COVEY_ENV_FILE. Controllers
    and the API may be running. Tasks that the backup knows carry on, and other tasks are stopped.
    The backup's API tokens are disabled and its join token is replaced, since any of them may have
    been revoked since. COVEY_ADMIN_TOKEN goes on working.

    Parameters
    ----------
    file
        What `covey backup` wrote, or - for stdin.
    keep_tokens
        Let the backup's API tokens and join token work, even those that were revoked since.
    """
    _check_argument(file)
    settings, saved = ControlPlaneSettings.load(), _read(file)
    if "region" in settings.model_fields_set and settings.region != saved.header.region:
        raise CoveyError(
            f"the backup is of region {saved.header.region}, but COVEY_REGION is "
            f"{settings.region}; nothing was changed"
        )
    store = Store(
        settings.redis_url,
        ca_file=settings.ca_file,
        replicas=settings.redis_replicas,
        timeout=_REDIS_SECONDS,
    )
    try:
        await store.read_log(None)  # It sets the clock.
        now = store.now()
        view = saved.view()
        ended = end_unplaced(view, now).changes
        for change in (*ended, *await_every_node(view, now).changes):
            saved.amend(change)
        disabled = None
        if not keep_tokens:
            disabled = disable_tokens(saved, now)
            replace_join_token(saved)
        fragile = await store.durability_warnings()
        await restore_backup(store, saved)
    finally:
        await store.close()
    header = saved.header
    when = f"{header.taken_at:%Y-%m-%d %H:%M:%S} UTC"
    say(f"Restored region {header.region} as it was at {when}: {inventory(header)}.")
    keys = Keyring(settings.secrets_key, "this command").fingerprints
    for line in (*after_restore(saved, ended, disabled, keys, now), *fragile):
        warn(line)


def _check_argument(file: str) -> None:
    if not file or (file.startswith("-") and file != "-"):
        raise UsageError(f"name a file, or - for a pipe; write ./{file or 'NAME'} for such a file")


def _read(file: str) -> BackupContents:
    name = "stdin" if file == "-" else file
    try:
        return unpack(
            parse_backup(sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes())
        )
    except OSError as error:
        raise CoveyError(f"cannot read {name}: {error.strerror}") from None
    except BadBackup as error:
        raise CoveyError(f"{name} {error}; nothing was changed") from None


def _write(file: str, content: bytes) -> None:
    """Even after a power cut, the file is either the old one or all of the new."""
    path = Path(os.path.realpath(file))
    try:
        if path.exists() and not path.is_file():
            raise CoveyError(f"cannot write {file}: it is not a file; for a pipe, use -")
        replace_file(path, content, sync=True)
    except OSError as error:
        raise CoveyError(f"cannot write {file}: {error.strerror}") from None
