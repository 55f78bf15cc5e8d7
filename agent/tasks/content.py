"""Where a task's secrets and configs lie on the node, and how they are written there."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from covey.agent.drivers.base import Mount, Unstartable
from covey.agent.tasks.task_record import ProgramName
from covey.common.files import replace_file
from covey.schemas.archive import BadArchive, Entry, unpack
from covey.schemas.manifest.models.content_use import ContentUse
from covey.schemas.manifest.models.program import Program
from covey.schemas.objects.secrets import SecretValues, config_key, is_secret, secret_key, spoken

_SECRET_MODE, _CONFIG_MODE, _UNPACKED_MODE = 0o400, 0o444, 0o644
_DIRECTORY_MODE, _READABLE = 0o755, 0o444


class Copy(NamedTuple):
    """One value, as a file or a directory."""

    key: str
    mount: Mount
    mode: int
    for_process: bool


def secrets_and_configs(program: Program) -> Iterator[tuple[str, ContentUse]]:
    """Yield each secret and config that the program uses, with the key of its value."""
    yield from ((secret_key(use.name), use) for use in program.secrets)
    yield from ((config_key(use.name), use) for use in program.configs)


def copies(root: Path, program: Program, name: ProgramName) -> Iterator[Copy]:
    """Programs differ in user, so each has its own copy of what is given to its user.

    Processes share the rest, since they find it at one path of the task's directory.
    """
    for key, use in secrets_and_configs(program):
        if not use.path:
            continue
        usual = (
            _UNPACKED_MODE if use.directory else _SECRET_MODE if is_secret(key) else _CONFIG_MODE
        )
        mode = usual if use.mode is None else use.mode
        folder = f"{program.driver}.{name}" if name else program.driver
        if not program.image and (use.directory or use.owner):
            folder = "directories" if use.directory else program.driver
        # A directory gets the mount points of what is inside it, so each path has its own copy.
        place = (
            use.directory and hashlib.sha256(use.directory.lstrip("/").encode()).hexdigest()[:16]
        )
        words = quote(key, safe=""), f"{mode:o}", use.owner and quote(use.owner), place
        mount = Mount(
            source=root / folder / ".".join(filter(None, words)),
            target=use.path,
            read_only=True,
            unpacked=bool(use.directory),
            owner=use.owner_ids,
        )
        yield Copy(key, mount, mode, not program.image)


def check_copy(copy: Copy, values: SecretValues) -> None:
    """Raise what `write_copy` would, for any cause but the disk."""
    _owner(copy)
    if copy.mount.unpacked:
        _entries(copy.key, values[copy.key])


def write_copy(copy: Copy, values: SecretValues) -> None:
    """It appears whole or not at all, and one that exists is left alone."""
    path, owner = copy.mount.source, _owner(copy)
    # A process's user must traverse the folder to reach a file. The rest is mounted by root.
    folder_mode = 0o711 if copy.for_process and not copy.mount.unpacked else 0o700
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.parent.chmod(folder_mode)
    if path.exists():
        return
    if copy.mount.unpacked:
        _write_directory(path, _entries(copy.key, values[copy.key]), copy.mode, owner)
    else:
        _write_file(path, values[copy.key], copy.mode, owner)


def _owner(copy: Copy) -> tuple[int, int] | None:
    """A container's ids may be others on the node, so its driver sets the owner."""
    if not (copy.for_process and (owner := copy.mount.owner)):
        return None
    if os.geteuid() == 0:
        return owner
    if owner not in ((os.geteuid(), os.getegid()), (os.geteuid(), 0)):
        raise Unstartable(
            f"cannot give {spoken(copy.key)} to user {owner[0]}: the agent is not root; run it "
            "as root, or remove `owner`"
        )
    return None


def _entries(key: str, value: bytes) -> list[Entry]:
    try:
        return unpack(value)
    except BadArchive as error:
        raise Unstartable(
            f"{spoken(key)} {error}; apply it from a manifest with spec.directory, or mount it "
            "with file: PATH"
        ) from None


def _write_file(path: Path, value: bytes, mode: int, owner: tuple[int, int] | None) -> None:
    draft = path.with_name(".draft")
    replace_file(draft, value, mode=mode)
    if owner:
        os.chown(draft, *owner)
    draft.rename(path)


def _write_directory(
    path: Path, entries: list[Entry], mode: int, owner: tuple[int, int] | None
) -> None:
    """The draft is new and in a closed folder, and `unpack` gives no link and no way out of it."""
    draft = path.with_name(".unpacking")
    shutil.rmtree(draft, ignore_errors=True)
    for entry in (Entry(""), *entries):
        made = draft / entry.path
        if entry.content is None:
            made.mkdir()
            made.chmod(_DIRECTORY_MODE)
        else:
            with made.open("xb") as file:
                file.write(entry.content)
            made.chmod(mode | ((mode & _READABLE) >> 2 if entry.executable else 0))
        if owner:
            os.chown(made, *owner)
    draft.rename(path)
