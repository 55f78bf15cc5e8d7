"""What every driver promises about an interactive program."""

import asyncio
import random

import pytest

from covey.agent.drivers.base import End, Size
from covey.schemas import CoveyError
from covey.schemas.manifest.models.task import Stop
from tests.support.agent.driver import LONG, NOW, read_all, read_until

PATIENT = {"interactive": True, "stop": Stop(grace=LONG)}


async def test_output_is_kept_for_one_client_even_after_the_exit(rig):
    seen = await rig.run("a", "echo out; echo err >&2; exit 3", interactive=True)
    assert (seen.end, seen.exit_code) == (End.EXITED, 3)
    console = await rig.driver.console("a")
    assert await read_all(console) == (b"out\n", b"err\n", 3)
    with pytest.raises(CoveyError, match="another client"):
        await rig.driver.console("a")
    await rig.driver.remove("a")


async def test_bytes_and_the_end_of_input_pass(rig):
    await rig.running("a", "cat; exit 4", interactive=True)
    console, data = await rig.driver.console("a"), random.Random(1).randbytes(3_000_000)

    async def feed():
        await console.write(data)
        await console.end_input()

    _, result = await asyncio.gather(feed(), read_all(console))
    assert result == (data, b"", 4)
    assert (await rig.gone("a")).end is End.EXITED


async def test_a_reader_that_is_behind_at_the_exit_loses_nothing(rig):
    """The program writes until every buffer is full, counting its blocks, and then exits."""
    script = (
        'n=0; while head -c 4096 /dev/zero; do n=$((n + 1)); echo $n >> "$SHARED/count"; done & '
        'until sleep 0.5; cmp -s "$SHARED/count" "$SHARED/last"; '
        'do cp "$SHARED/count" "$SHARED/last"; done'
    )
    await rig.run("a", script, interactive=True)
    blocks = int((await rig.written("count")).split()[-1])
    output, _, _ = await read_all(await rig.driver.console("a"))
    assert len(output) >= blocks * 4096


async def test_a_terminal_has_its_size_and_a_stop_ends_its_shell_at_once(rig):
    shell = {"command": ("sh",), "env": {"PS1": "ready>"}, "terminal": Size(31, 101)}
    await rig.running("a", **shell, **PATIENT)
    console = await rig.driver.console("a")
    await read_until(console, b"ready>")
    await console.write(b'until [ "$(stty size) $TERM" = "31 101 xterm" ]; do :; done; echo o""k\r')
    await read_until(console, b"ok")
    await console.resize(Size(40, 120))
    await console.write(b"stty size; cat\r")
    await read_until(console, b"40 120")
    rig.driver.stop("a", NOW)
    await read_all(console)
    assert (await rig.gone("a")).end is End.STOPPED


async def test_closing_hangs_up_and_is_not_the_end_of_input(rig):
    await rig.running("a", 'echo up; cat; touch "$SHARED/whole"', **PATIENT)
    console = await rig.driver.console("a")
    await read_until(console, b"up")
    await console.close()
    seen = await rig.gone("a")
    assert (seen.end, seen.exit_code) == (End.STOPPED, 129)
    assert not (rig.shared / "whole").exists()
