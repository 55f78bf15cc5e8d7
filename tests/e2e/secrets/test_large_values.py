"""Values that together are several times what one NATS message holds."""

import hashlib
import random

from covey.cli.directories import pack_directory
from covey.schemas.objects.secrets import MAX_VALUE_BYTES
from tests.support.cli.command import manifest
from tests.support.waiting import eventually


def test_a_task_gets_many_of_the_largest_values(covey, cluster, tmp_path):
    parts = [random.Random(number).randbytes(MAX_VALUE_BYTES) for number in range(6)]
    parts.append(parts[0][: 490 * 1024])
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/file").write_bytes(parts[-1])
    uses = [{"name": f"large-{number}", "file": f"part-{number}"} for number in range(6)]
    uses.append({"name": "large-tree", "directory": "tree"})
    for use, value in zip(uses, [*parts[:6], pack_directory(tmp_path / "tree")], strict=True):
        (tmp_path / "value").write_bytes(value)
        assert covey("secret", "set", use["name"], "--from-file", "value").code == 0
    out = tmp_path / "out"
    script = 'cat part-* tree/file > "$OUT"; exec sleep 600'
    web = manifest(script=script, task={"env": {"OUT": str(out)}, "secrets": uses})
    assert covey("apply", "-f", "-", input=web).code == 0
    expected = hashlib.sha256(b"".join(parts)).digest()
    eventually(lambda: out.exists() and hashlib.sha256(out.read_bytes()).digest() == expected)
    assert covey("delete", "service", "web").code == 0
    for use in uses:
        eventually(lambda use=use: covey("delete", "secret", use["name"]).code == 0)
