"""Just enough of Redis's and PostgreSQL's protocols that the example needs no build.

In an application of your own, use redis-py and psycopg.
"""

import hashlib
import hmac
import secrets
import socket
from base64 import b64decode, b64encode
from io import BufferedRWPair
from pathlib import Path
from struct import pack, unpack


def redis(*command: str) -> str | None:
    """Run a command whose answer is one value, or none."""
    with socket.create_connection(("redis", 6379), 10) as link, link.makefile("rb") as answer:
        words = "".join(f"${len(word.encode())}\r\n{word}\r\n" for word in command)
        link.sendall(f"*{len(command)}\r\n{words}".encode())
        line = answer.readline().decode().strip()
        if not line or line[0] == "-":
            raise RuntimeError(f"Redis: {line or 'the connection closed'}")
        if line[1:] == "-1":
            return None
        return answer.read(int(line[1:])).decode() if line[0] == "$" else line[1:]


def sql(statement: str, *values: str) -> list[list[str]]:
    """Run a statement with values for $1, $2 and so on, and return its rows as text."""
    with socket.create_connection(("db", 5432), 10) as link, link.makefile("rwb") as db:
        _log_in(db, Path("/run/secrets/db-password").read_bytes().rstrip(b"\n"))
        bound = b"".join(_sized(value.encode()) for value in values)
        _send(db, b"P", b"\0" + statement.encode() + b"\0\0\0")  # Parse
        _send(db, b"B", b"\0\0\0\0" + pack("!h", len(values)) + bound + b"\0\0")  # Bind
        _send(db, b"E", bytes(5))  # Execute
        _send(db, b"S", b"")  # Sync
        return [_columns(body) for kind, body in _receive(db, until=b"Z") if kind == b"D"]


def _log_in(db: BufferedRWPair, password: bytes) -> None:
    """By SCRAM-SHA-256 (RFC 5802), without checking the server's own proof."""
    _send(db, b"", pack("!hh", 3, 0) + b"user\0postgres\0\0")
    _receive(db, until=b"R")
    hello = b"n=,r=" + secrets.token_hex().encode()
    _send(db, b"p", b"SCRAM-SHA-256\0" + _sized(b"n,," + hello))
    challenge = _receive(db, until=b"R")[-1][1][4:]
    nonce, salt, rounds = (field[2:] for field in challenge.split(b","))
    salted = hashlib.pbkdf2_hmac("sha256", password, b64decode(salt), int(rounds))
    key, reply = hmac.digest(salted, b"Client Key", "sha256"), b"c=biws,r=" + nonce
    signed = hmac.digest(
        hashlib.sha256(key).digest(), b",".join([hello, challenge, reply]), "sha256"
    )
    proof = bytes(a ^ b for a, b in zip(key, signed, strict=True))
    _send(db, b"p", reply + b",p=" + b64encode(proof))
    _receive(db, until=b"Z")


def _send(db: BufferedRWPair, kind: bytes, body: bytes) -> None:
    db.write(kind + pack("!i", len(body) + 4) + body)
    db.flush()


def _receive(db: BufferedRWPair, until: bytes) -> list[tuple[bytes, bytes]]:
    messages = []
    while not messages or messages[-1][0] != until:
        kind, size = unpack("!ci", db.read(5))
        body = db.read(size - 4)
        if kind == b"E":
            fields = {field[:1]: field[1:] for field in body.decode().split("\0")}
            raise RuntimeError(f"PostgreSQL: {fields['M']}")
        messages.append((kind, body))
    return messages


def _sized(value: bytes) -> bytes:
    return pack("!i", len(value)) + value


def _columns(row: bytes) -> list[str]:
    columns, rest = [], row[2:]
    while rest:
        end = 4 + max(0, *unpack("!i", rest[:4]))  # NULL has a size of -1.
        columns.append(rest[4:end].decode())
        rest = rest[end:]
    return columns
