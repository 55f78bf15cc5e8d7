import subprocess
from datetime import timedelta
from pathlib import Path

import pytest

from covey.agent.drivers.base import End, Mount
from tests.support.agent.process_driver import needs_root, read_all, runner_with

pytestmark = needs_root

TRY = "cat data/kept; touch data/new 2>&1 | grep -o Read-only; touch own && echo wrote"
NO_MOUNTING = (
    "from covey.agent.drivers.process.runner.isolation import mounts\n"
    "mounts.can_mount = lambda: False"
)


@pytest.fixture
def data(processes):
    source = processes.directory / "volumes" / "v"
    source.mkdir(parents=True)
    (source / "kept").write_text("kept\n")
    return lambda read_only: [Mount(source=source, target="/data", read_only=read_only)]


@pytest.mark.parametrize("user", [None, "nobody"])
async def test_a_task_its_checks_and_its_commands_cannot_write(processes, data, user):
    assert processes.driver.enforces_read_only
    fields = {"mounts": data(True), "user": user}
    assert not (await processes.running("a", **fields, working_dir="/data")).warning
    assert await processes.output("a.side", TRY, **fields) == ["kept", "Read-only", "wrote"]
    check = await processes.driver.execute("a", ["rm", "kept"], timedelta(minutes=1))
    assert "Read-only" in check
    attached = await processes.driver.attach("a", ["touch", "new"], None)
    assert b"Read-only" in (await read_all(attached))[1]
    await attached.close()
    assert str(processes.directory) not in Path("/proc/self/mountinfo").read_text()


@pytest.mark.parametrize("reader_first", [True, False])
async def test_a_writer_and_a_reader_share_a_path(processes, data, reader_first):
    await processes.running("a", mounts=data(reader_first))
    await processes.output("a.writer", "echo more >> data/kept", mounts=data(False))
    lines = await processes.output("a.reader", TRY, mounts=data(True))
    assert lines == ["kept", "more", "Read-only", "wrote"]


async def test_a_host_path_is_read_only_with_the_mounts_below_it(processes, tmp_path):
    """It holds the task's own directory too, which stays writable by its usual path."""
    below, file = tmp_path / "a mount", tmp_path / "file"
    below.mkdir()
    file.touch()
    mounts = [
        Mount(source=source, target=target, read_only=True, own=False)
        for source, target in ((tmp_path, "host"), (file, "etc/file"))
    ]
    script = "touch host/new 'host/a mount/new' etc/file 2>&1 | grep -c Read-only; touch own"
    subprocess.run(["mount", "-t", "tmpfs", "-o", "noexec", "test", below], check=True)
    try:
        assert await processes.output("a", script, mounts=mounts) == ["3"]
    finally:
        subprocess.run(["umount", below], check=True)


async def test_a_node_that_cannot_mount_refuses_unless_best_effort(processes, data, monkeypatch):
    async with runner_with(processes, monkeypatch, NO_MOUNTING):
        await processes.open()
    assert not processes.driver.enforces_read_only
    refused = await processes.run("a", "true", mounts=data(True))
    assert (refused.end, "cannot be enforced" in refused.reason) == (End.UNSTARTABLE, True)
    await processes.close()
    await processes.open(best_effort=True)
    seen = await processes.run("b", "cat data/kept", mounts=data(True))
    assert (seen.exit_code, "readOnly on /data is not enforced" in seen.warning) == (0, True)
