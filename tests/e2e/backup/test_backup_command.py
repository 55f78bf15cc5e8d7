"""Where `covey backup` writes, and what it says about a bad path."""

from covey.bus.backup.file import unpack
from covey.schemas.api.backup import parse_backup


def test_a_backup_goes_to_stdout_and_a_bad_path_leaves_nothing(cluster, tmp_path):
    piped = cluster.covey("backup", "-")
    assert unpack(parse_backup(piped.stdout.encode())).header.counts["Node"] >= 1
    assert "Saved region local" in piped.stderr
    for path, problem in ((tmp_path, "it is not a file"), (tmp_path / "no/such", "No such file")):
        result = cluster.covey("backup", path, check=False)
        assert result.returncode == 1
        assert f"cannot write {path}: {problem}" in result.stderr
    assert not list(tmp_path.iterdir())
