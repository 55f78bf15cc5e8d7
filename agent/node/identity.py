"""What a node remembers of itself: its name, its key, and the cluster that it joined."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from covey.agent.drivers.shared.system import process_table
from covey.bus.crypto.sealing import JoinToken, new_private_key
from covey.common.files import replace_file
from covey.schemas import CoveyError
from covey.schemas.base import from_json, model, to_json

_FILE = "identity.json"


@model
class Identity:
    node: str
    private_key: str
    join_token: str
    joined: bool = False
    """Once joined, the node belongs to the token's cluster, whatever token it is given later."""
    removed: bool = False
    """The cluster has deleted the node, so it runs nothing and no longer asks to join."""

    @property
    def token(self) -> JoinToken:
        return JoinToken.parse(self.join_token)

    def save(self, directory: Path) -> None:
        replace_file(directory / _FILE, to_json(self), sync=True)


def place_of(directory: Path) -> str:
    """Return an id that survives the agent's restart, and differs after a reboot or in a copy."""
    found = directory.stat()
    facts = f"{process_table().boot()} {found.st_dev} {found.st_ino}"
    return hashlib.blake2b(facts.encode(), digest_size=8).hexdigest()


def forget_if_removed(directory: Path) -> bool:
    """Delete the identity of a node that was deleted, so that its next agent joins as a new one."""
    identity = stored_identity(directory)
    if removed := bool(identity and identity.removed):
        (directory / _FILE).unlink(missing_ok=True)
    return removed


def stored_identity(directory: Path) -> Identity | None:
    with suppress(FileNotFoundError, ValidationError):
        return from_json(Identity, (directory / _FILE).read_bytes())


def has_identity(directory: Path) -> bool:
    return (directory / _FILE).exists()


def load_identity(directory: Path, node: str, join_token: str | None) -> Identity:
    """Return the stored identity, or make a new one."""
    path = directory / _FILE
    try:
        identity = from_json(Identity, path.read_bytes())
    except FileNotFoundError:
        identity = None
    except ValidationError as error:
        raise CoveyError(f"{path} is damaged; restore it, or join as a new node") from error
    if identity and identity.joined:
        if identity.node != node:
            raise CoveyError(f"{directory} belongs to node {identity.node}, not to {node}")
        return _with_secret_of(identity, join_token)
    if identity and not join_token:
        join_token = identity.join_token
    if not join_token:
        raise CoveyError(
            "a new node needs --join, which `covey node invite` prints, or else "
            "--join-token or COVEY_JOIN_TOKEN"
        )
    token = str(JoinToken.parse(join_token))
    fresh = Identity(node=node, private_key=new_private_key().hex(), join_token=token)
    identity = replace(fresh, private_key=identity.private_key) if identity else fresh
    identity.save(directory)
    return identity


def _with_secret_of(identity: Identity, join_token: str | None) -> Identity:
    """Use the given token's secret, which a store restored from before the node joined asks for."""
    with suppress(CoveyError):
        given, own = JoinToken.parse(join_token or ""), identity.token
        if given.public_key == own.public_key:
            return replace(identity, join_token=str(own._replace(secret=given.secret)))
    return identity
