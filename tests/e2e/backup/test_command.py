"""What `covey backup` and `covey restore` do with files, and say about bad ones."""

import json

import pytest

from covey.bus.backup.file import unpack
from covey.schemas import Task
from covey.schemas.api.backup import parse_backup
from tests.support.backup.format_1 import BACKUP, FACTS
from tests.support.backup.store import everything, restore


def test_a_backup_goes_to_stdout_and_a_bad_path_leaves_nothing(cluster, tmp_path):
    piped = cluster.covey("backup", "-")
    assert unpack(parse_backup(piped.stdout.encode())).header.counts["Node"] >= 1
    assert "Saved region local" in piped.stderr
    for path, problem in ((tmp_path, "it is not a file"), (tmp_path / "no/such", "No such file")):
        result = cluster.covey("backup", path, check=False)
        assert result.returncode == 1
        assert f"cannot write {path}: {problem}" in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "content, env, problem",
    [
        (None, {}, "cannot read"),
        (b"kind: Service\n", {}, "is not a Covey backup"),
        (BACKUP.read_bytes()[:-100], {}, "is cut short or damaged; nothing was changed"),
        (BACKUP.read_bytes(), {"COVEY_REGION": "west"}, "the backup is of region east"),
    ],
    ids=["missing", "foreign", "short", "region"],
)
def test_a_bad_restore_writes_nothing(redis_server, raw, tmp_path, content, env, problem):
    if content:
        (tmp_path / "file").write_bytes(content)
    result = restore(redis_server.url, tmp_path / "file", **env)
    assert result.returncode == 1
    assert problem in result.stderr
    assert raw.keys() == []


@pytest.mark.parametrize("has_key", [False, True])
async def test_it_ends_unplaced_tasks_and_names_a_missing_key(redis_server, store, has_key):
    key = json.loads(FACTS.read_text())["secretsKey"] if has_key else ""
    result = restore(redis_server.url, BACKUP, COVEY_SECRETS_KEY=key)
    assert "Restored region east" in result.stdout, result.stderr
    assert ("COVEY_SECRETS_KEY" in result.stderr) is not has_key
    tasks = [obj for obj in (await everything(store)).values() if isinstance(obj, Task)]
    assert [task.status.state for task in tasks if not task.placement] == ["orphaned"]
