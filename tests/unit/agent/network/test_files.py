"""The table on a node's disk."""

import errno

from covey.agent.network.files import NetworkFiles
from covey.agent.network.table import Changed, Table
from covey.schemas.network import ServiceRecord, TableChange
from tests.support.agent.network import table


def save(files, held, change):
    held.apply(change, Changed())
    files.save_change(change, held)


def test_the_stored_table_has_every_change_and_stays_small(tmp_path):
    files, held = NetworkFiles(tmp_path), Table()
    files.claim("key")
    assert files.load_table() is None
    save(files, held, table())
    record = ServiceRecord(allow_from=("x" * 1000,))
    for number in range(1000):
        save(files, held, TableChange(services={f"a/{number}": record, f"a/{number - 1}": None}))
    stored = files.root / "table"
    assert stored.stat().st_size < 300_000
    with stored.open("a") as torn:
        torn.write('\n{"services": {"a/999": nu')
    assert files.load_table().whole() == held.whole()
    assert sorted(held.services) == ["a/999", "default/web"]


def test_a_table_that_cannot_be_kept_current_is_removed(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    files, held = NetworkFiles(tmp_path), Table()
    files.claim("key")
    save(files, held, table())
    monkeypatch.setattr("covey.agent.network.files.append", full)
    save(files, held, TableChange(services={"default/web": None}))
    assert files.load_table() is None
    save(files, held, TableChange(services={"a/b": ServiceRecord(allow_from=())}))
    assert files.load_table().whole() == held.whole()


def test_a_directory_that_becomes_a_new_node_loses_the_keys_and_the_table(tmp_path):
    files = NetworkFiles(tmp_path)
    files.claim("first")
    save(files, Table(), table())
    (key := files.root / "wireguard.key").write_text("secret")
    files.claim("first")
    assert key.exists()
    assert files.load_table()
    files.claim("second")
    assert not key.exists()
    assert files.load_table() is None
