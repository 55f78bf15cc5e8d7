"""The keys that encrypt secrets in the store, which never holds them.

A stored secret is its key's fingerprint, then XChaCha20-Poly1305 with the secret's identity as
associated data, so that it cannot be passed off as another secret or revision.
"""

import hashlib
import secrets

from covey.schemas import CoveyError

_SHORTEST_KEY = 32
_FINGERPRINT_BYTES = 4


class KeyProblem(CoveyError):
    """This process lacks the key that a secret needs."""


def new_key() -> str:
    return secrets.token_hex(32)


def check_keys(keys: str) -> str:
    """The error never repeats a key."""
    if any(len(key.strip()) < _SHORTEST_KEY for key in keys.split(",")):
        raise ValueError(
            f"must be keys of at least {_SHORTEST_KEY} characters, with commas between; "
            "`covey secret new-key` prints one"
        )
    return keys


class Keyring:
    """The first key encrypts, and any of them decrypts. `holder` names the process in errors."""

    def __init__(self, keys: str | None, holder: str) -> None:
        self._holder = holder
        texts = [key.strip().encode() for key in keys.split(",")] if keys else []
        self._keys = {
            _derive(text, b"fingerprint", _FINGERPRINT_BYTES).hex(): _derive(text, b"key", 32)
            for text in texts
        }

    @property
    def fingerprints(self) -> tuple[str, ...]:
        return tuple(self._keys)

    @property
    def first(self) -> str:
        """The fingerprint of the key that encrypts."""
        if not self._keys:
            raise KeyProblem(
                f"{self._holder} has no key for secrets; make one with `covey secret new-key`, "
                "and give it to the API and the dispatcher as COVEY_SECRETS_KEY"
            )
        return next(iter(self._keys))

    def encrypt(self, identity: str, value: bytes) -> bytes:
        from nacl.secret import Aead  # Every process reads its settings, but few need this.

        sealed = Aead(self._keys[self.first]).encrypt(value, identity.encode())
        return bytes.fromhex(self.first) + sealed

    def decrypt(self, identity: str, stored: bytes) -> bytes:
        from nacl.exceptions import CryptoError
        from nacl.secret import Aead

        needed = stored[:_FINGERPRINT_BYTES].hex()
        if needed not in self._keys:
            has = f"has only {', '.join(self._keys)}" if self._keys else "has none"
            raise KeyProblem(
                f"it is encrypted with key {needed}, and {self._holder} {has}; "
                "add that key to COVEY_SECRETS_KEY"
            )
        try:
            return Aead(self._keys[needed]).decrypt(stored[_FINGERPRINT_BYTES:], identity.encode())
        except CryptoError:
            raise KeyProblem("its stored value is damaged; set it again") from None


def _derive(text: bytes, purpose: bytes, size: int) -> bytes:
    return hashlib.blake2b(text, digest_size=size, person=purpose).digest()
