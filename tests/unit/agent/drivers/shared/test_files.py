"""Saved states, directories that follow no link, and the lease file."""

import json
import os

import pytest

from covey.agent.drivers.shared.files import load_state, open_directory, save_state
from covey.agent.drivers.shared.leases import claim_stop_signal, read_lease_file, write_lease_file


def test_the_newest_state_that_parses_is_loaded(tmp_path):
    path = tmp_path / "record"
    save_state(path, b"{torn")
    assert load_state(path, json.loads) is None
    for state in (b"[1]", b"[2]", b"[3"):
        save_state(path, state)
    assert load_state(path, json.loads) == [2]


def test_missing_directories_are_made(tmp_path):
    (tmp_path / "a").mkdir()
    with open_directory(tmp_path, ["a", "b", "c"], None) as fd:
        assert os.path.samestat(os.fstat(fd), (tmp_path / "a/b/c").stat())


def test_a_link_on_the_way_is_not_followed(tmp_path):
    root, outside = tmp_path / "root", tmp_path / "outside"
    root.mkdir()
    outside.mkdir()
    (root / "a").symlink_to(outside)
    with pytest.raises(OSError) as error, open_directory(root, ["a", "b"], None):
        pass
    assert (error.value.filename, list(outside.iterdir())) == ("a", [])


def test_another_boot_s_leases_are_empty_and_an_unreadable_file_is_unknown(tmp_path):
    path = tmp_path / "leases"
    assert read_lease_file(path, "now", float) is None
    write_lease_file(path, "now", {"a": 5.0})
    assert read_lease_file(path, "now", float) == {"a": 5.0}
    assert read_lease_file(path, "later", float) == {}
    path.write_text("[]")
    assert read_lease_file(path, "now", float) is None


@pytest.mark.parametrize("note", ["", "fenced 1.5"])
def test_only_the_first_claim_sends_the_stop_signal(tmp_path, note):
    assert [claim_stop_signal(tmp_path / "a", note) for _ in range(2)] == [True, False]
