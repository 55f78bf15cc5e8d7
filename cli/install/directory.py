"""Reading and writing the directory of `covey init`."""

import hashlib
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from covey.cli.install import certificates
from covey.cli.install.certificates import KeyPair
from covey.cli.install.config_files import FOLDERS_WITH_CA, settings_files
from covey.cli.install.state import PORTS, InstallState
from covey.common.files import write_private
from covey.schemas import CoveyError

_STATE_FILE = "ca/site.json"


class WriteResult(NamedTuple):
    written: list[str]
    edited: list[str]
    """Files that were changed by hand and are out of date. Each now has a `.new` beside it."""
    expires: datetime
    """When the first certificate expires."""


def load_state(root: Path) -> InstallState | None:
    text = _read(root / _STATE_FILE)
    if text is None:
        if any((root / folder / "ca.crt").exists() for folder in FOLDERS_WITH_CA):
            raise CoveyError(
                f"{root} has a control plane's folders, but not {_STATE_FILE}, which holds their "
                "credentials; put the ca folder back, or run this on the machine that has it"
            )
        return None
    try:
        return InstallState.model_validate_json(text)
    except ValueError:
        raise CoveyError(f"{root / _STATE_FILE} is damaged; restore it from your copy") from None


def write_directory(
    root: Path, state: InstallState, now: datetime, *, renew: bool = False
) -> WriteResult:
    """The credentials are stored first, so that a run which is cut short can be repeated."""
    ca = certificates.authority(_authority(root), state.region, now)
    root.mkdir(parents=True, exist_ok=True)
    state.fill_credentials()
    _write(root / _STATE_FILE, state.model_dump_json(indent=2))
    files = {"ca/ca.key": ca.key_pem}
    files |= {f"{folder}/ca.crt": ca.certificate_pem for folder in ("ca", *FOLDERS_WITH_CA)}
    expiries: list[datetime] = []
    for role in PORTS:
        old = None if renew else _server(root / role)
        pair = certificates.server(old, ca, role, state.names(role), now)
        files |= {f"{role}/tls.key": pair.key_pem, f"{role}/tls.crt": pair.certificate_pem}
        expiries.append(pair.expires)
    edited: list[str] = []
    for name, text in settings_files(state, root).items():
        present, last = _read(root / name), state.written.get(name)
        if present in (None, text) or _digest(present or "") == last:
            files[name] = text
        elif _digest(text) != last:
            files[f"{name}.new"] = text
            edited.append(name)
        state.written[name] = _digest(text)
    written = [name for name, text in files.items() if _write(root / name, text)]
    _write(root / _STATE_FILE, state.model_dump_json(indent=2))
    return WriteResult(written, edited, min(expiries))


def _authority(root: Path) -> KeyPair | None:
    certificate, key = _read(root / "ca/ca.crt"), _read(root / "ca/ca.key")
    if certificate is None and key is None:
        return None
    try:
        return KeyPair.parse(certificate or "", key or "")
    except ValueError:
        raise CoveyError(
            f"{root / 'ca'}: ca.crt and ca.key are not a pair; restore them, "
            "or delete both to make a new certificate authority"
        ) from None


def _server(folder: Path) -> KeyPair | None:
    try:
        return KeyPair.parse(_read(folder / "tls.crt") or "", _read(folder / "tls.key") or "")
    except ValueError:
        return None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _read(path: Path) -> str | None:
    try:
        return path.read_text("utf-8", "replace")
    except FileNotFoundError:
        return None


def _write(path: Path, text: str) -> bool:
    """Returns whether it changed. It is given to the folder's owner, who must read it."""
    if _read(path) == text:
        return False
    write_private(path, text)
    folder = path.parent.stat()
    with suppress(PermissionError):
        os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)
    return True
