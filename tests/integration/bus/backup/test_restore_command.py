"""What `covey restore` does to a store, and says about a bad file."""

import json

import pytest

from covey.bus.backup.file import unpack
from covey.bus.crypto.sealing import CLUSTER_IDENTITY, ClusterIdentity
from covey.schemas import Run, Task
from covey.schemas.api.backup import parse_backup
from covey.schemas.objects.token import Token
from tests.support.backup import format_2
from tests.support.backup.format_1 import BACKUP, FACTS
from tests.support.backup.store import everything, objects_in, restore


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
def test_a_bad_restore_writes_nothing(redis_server, redis_client, tmp_path, content, env, problem):
    if content:
        (tmp_path / "file").write_bytes(content)
    result = restore(redis_server.url, tmp_path / "file", **env)
    assert result.returncode == 1
    assert problem in result.stderr
    assert redis_client.keys() == []


@pytest.mark.parametrize("has_key", [False, True])
async def test_it_ends_unplaced_tasks_and_names_a_missing_key(redis_server, store, has_key):
    key = json.loads(FACTS.read_text())["secretsKey"] if has_key else ""
    result = restore(redis_server.url, BACKUP, COVEY_SECRETS_KEY=key)
    assert "Restored region east" in result.stdout, result.stderr
    assert ("COVEY_SECRETS_KEY" in result.stderr) is not has_key
    tasks = [obj for obj in (await everything(store)).values() if isinstance(obj, Task)]
    assert [task.status.state for task in tasks if not task.placement] == ["orphaned"]


async def test_it_leaves_runs_for_the_nodes_to_settle_and_says_so(redis_server, store):
    result = restore(redis_server.url, format_2.BACKUP)
    assert "6 jobs" in result.stdout, result.stderr
    assert "starts only once every node has said that it has not run it" in result.stderr
    saved = objects_in(unpack(parse_backup(format_2.BACKUP.read_bytes())).view())
    runs = {key: obj for key, obj in saved.items() if isinstance(obj, Run)}
    now = await everything(store)
    assert not all(run.finished for run in runs.values())
    assert all(now[key] == run for key, run in runs.items())


@pytest.mark.parametrize("keep", [False, True])
async def test_tokens_outlive_a_restore_only_when_asked_to(redis_server, store, keep):
    before = ClusterIdentity.load(
        unpack(parse_backup(BACKUP.read_bytes())).private[CLUSTER_IDENTITY]
    )
    result = restore(redis_server.url, BACKUP, *["--keep-tokens"] * keep)
    assert ("were kept" in result.stderr, "are disabled" in result.stderr) == (keep, not keep)
    tokens = [obj for obj in (await everything(store)).values() if isinstance(obj, Token)]
    assert tokens
    for token in tokens:
        assert bool(await store.private(token.hash_id)) is keep
    after = ClusterIdentity.load(await store.private(CLUSTER_IDENTITY))
    assert after[:2] == before[:2]
    assert (after.secret == before.secret) is keep
