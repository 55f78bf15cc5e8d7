"""A store as the first release wrote it. The files are never made again: builds must open them.

Their keys and tokens belong to a cluster that lived for a minute, and protect nothing.
"""

import base64
from pathlib import Path

FOLDER = Path(__file__).with_name("format_1_store")
DUMP, BACKUP, FACTS = FOLDER / "keys.json", FOLDER / "backup.json", FOLDER / "facts.json"

_LOG_ENTRIES = 10
_BINARY = "covey:private"


def dump(client):
    """Every key. The side hash's values are in base64, and the log is trimmed."""
    keys = {}
    for key in sorted(name.decode() for name in client.scan_iter()):
        match client.type(key):
            case b"hash":
                spell = base64.b64encode if key == _BINARY else bytes
                fields = sorted(client.hgetall(key).items())
                keys[key] = {name.decode(): spell(value).decode() for name, value in fields}
            case b"stream":
                entries = client.xrange(key)[-_LOG_ENTRIES:]
                keys[key] = [[id_.decode(), entry[b"entry"].decode()] for id_, entry in entries]
            case b"string" if client.ttl(key) == -1:
                keys[key] = client.get(key).decode()
    return keys


def load(client, keys):
    for key, value in keys.items():
        if isinstance(value, dict):
            read = base64.b64decode if key == _BINARY else str
            client.hset(key, mapping={name: read(text) for name, text in value.items()})
        elif isinstance(value, list):
            for id_, entry in value:
                client.xadd(key, {"entry": entry}, id=id_)
        else:
            client.set(key, value)
