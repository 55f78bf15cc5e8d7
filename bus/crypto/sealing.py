"""Keys, join tokens, and the envelopes in which a node and the dispatcher talk.

An envelope's first byte says what follows:

    J  the node's public key, the cluster's id, then a sealed `Join`
    S  a sealed message
    C  the cluster's id, sealed, for a node whose token does not name one
    N  plain text from a dispatcher that shares no key with the node; only ever a hint
"""

import base64
import binascii
import hashlib
import secrets
from typing import Any, NamedTuple, Self

from nacl.exceptions import CryptoError
from nacl.public import Box, PrivateKey, PublicKey
from pydantic import ValidationError

from covey.schemas import CoveyError
from covey.schemas.base import from_json, to_json

JOIN, SEALED, CLUSTER, NOTICE = b"J", b"S", b"C", b"N"
TOKEN = b"T"
"""Alone, it asks for the seed's join token. The answer is this, and then the token."""
CLUSTER_IDENTITY = "cluster/identity"
"""Its id in the store's side hash."""

_ID, _KEY, _SECRET = 8, 32, 16
_TOKEN_PREFIX = "covey1."

ANY_CLUSTER = bytes(_ID)
"""In a token that was made before the store. The node learns the id when it first joins."""


def new_private_key() -> bytes:
    return bytes(PrivateKey.generate())


def public_key_of(private_key: bytes) -> bytes:
    return bytes(PrivateKey(private_key).public_key)


class JoinToken(NamedTuple):
    """Lets a machine recognise the cluster's dispatcher, and shows that it was invited."""

    cluster: bytes
    public_key: bytes
    secret: bytes

    def __str__(self) -> str:
        return _TOKEN_PREFIX + base64.urlsafe_b64encode(b"".join(self)).decode().rstrip("=")

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            raw = base64.urlsafe_b64decode(text.strip().removeprefix(_TOKEN_PREFIX) + "==")
        except (binascii.Error, ValueError):
            raw = b""
        if len(raw) != _ID + _KEY + _SECRET:
            raise CoveyError("that is not a join token; `covey node join-token` prints one")
        return cls(*_three_fields(raw))

    @staticmethod
    def from_seed(seed: str) -> "JoinToken":
        return ClusterIdentity.load(ANY_CLUSTER + _key_and_secret(seed)).join_token


class ClusterIdentity(NamedTuple):
    """Made once per store, and shared by every dispatcher that leads on it."""

    cluster: bytes
    private_key: bytes
    secret: bytes

    @staticmethod
    def generate(seed: str | None = None) -> bytes:
        """The id is random even with a seed: it is how nodes tell a wiped store from their own."""
        return secrets.token_bytes(_ID) + _key_and_secret(seed or secrets.token_hex(32))

    @classmethod
    def load(cls, stored: bytes) -> Self:
        return cls(*_three_fields(stored))

    @property
    def join_token(self) -> JoinToken:
        return JoinToken(self.cluster, public_key_of(self.private_key), self.secret)

    def with_new_secret(self) -> bytes:
        """To be stored."""
        return self.cluster + self.private_key + secrets.token_bytes(_SECRET)


def _key_and_secret(seed: str) -> bytes:
    return hashlib.blake2b(seed.encode(), digest_size=_KEY + _SECRET, person=b"identity").digest()


def _three_fields(raw: bytes) -> tuple[bytes, bytes, bytes]:
    return raw[:_ID], raw[_ID : _ID + _KEY], raw[_ID + _KEY :]


class Unreadable(CoveyError):
    """An envelope was not sealed for this pair of keys, or does not hold a message."""


class Channel:
    """Authenticated encryption between one node and the dispatcher."""

    def __init__(self, private_key: bytes, their_public_key: bytes) -> None:
        try:
            self._box = Box(PrivateKey(private_key), PublicKey(their_public_key))
        except (CryptoError, ValueError) as error:
            raise Unreadable("the key is not valid") from error

    def seal(self, message: object) -> bytes:
        return SEALED + self._box.encrypt(to_json(message))

    def open(self, shape: Any, envelope: bytes) -> Any:
        try:
            return from_json(shape, self._box.decrypt(envelope[1:]))
        except (CryptoError, ValidationError, ValueError) as error:
            raise Unreadable("the message cannot be opened") from error


class JoinEnvelope(NamedTuple):
    public_key: bytes
    cluster: bytes
    sealed: bytes

    def pack(self) -> bytes:
        return JOIN + b"".join(self)

    @classmethod
    def unpack(cls, envelope: bytes) -> Self:
        key_end = 1 + _KEY
        return cls(
            envelope[1:key_end], envelope[key_end : key_end + _ID], envelope[key_end + _ID :]
        )
