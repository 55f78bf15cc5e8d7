"""`covey restore`."""

import sys
from pathlib import Path

from covey.bus.backup.file import BackupContents, unpack
from covey.bus.backup.restore import disable_tokens, replace_join_token, restore_backup
from covey.bus.crypto.keyring import Keyring
from covey.bus.settings import ControlPlaneSettings
from covey.bus.store.client import Store
from covey.cli.commands.backup import File, check_file_argument
from covey.cli.output.backup import after_restore, inventory
from covey.cli.output.text import say, warn
from covey.controllers.domain.volumes.recovery import await_every_node
from covey.controllers.orchestration.restore import end_unplaced
from covey.schemas import CoveyError
from covey.schemas.api.backup import BadBackup, parse_backup

_REDIS_SECONDS = 60


async def restore(file: File, /, *, keep_tokens: bool = False) -> None:
    """Restore a backup into a region with no services or jobs, replacing all its stored state.

    It connects to Redis itself, by COVEY_REDIS_URL or the controllers' COVEY_ENV_FILE. Controllers
    and the API may be running. Tasks that are in the backup keep running, and so do those of runs.
    Others are stopped. The backup's API tokens are disabled and its join token is replaced, since
    any of them may have been revoked since. COVEY_ADMIN_TOKEN keeps working.

    Args:
        file: What `covey backup` wrote, or - for stdin.
        keep_tokens: Let the backup's API tokens and join token work, even those that were revoked
            since.
    """
    check_file_argument(file)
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
        warnings = await store.durability_warnings()
        await restore_backup(store, saved)
    finally:
        await store.close()
    header = saved.header
    when = f"{header.taken_at:%Y-%m-%d %H:%M:%S} UTC"
    say(f"Restored region {header.region} as it was at {when}: {inventory(header)}.")
    keys = Keyring(settings.secrets_key, "this command").fingerprints
    for line in (*after_restore(saved, ended, disabled, keys, now), *warnings):
        warn(line)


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
