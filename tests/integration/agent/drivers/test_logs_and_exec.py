"""What every driver promises about logs, checks and users' commands."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from covey.agent.drivers.base import Size
from covey.schemas import CoveyError
from covey.schemas.protocol import LogQuery
from tests.support.agent.driver import (
    FOREVER,
    LONG,
    NOW,
    TIMEOUT,
    assert_closing_ends_a_command,
    on_cue,
    read_all,
    read_until,
    texts,
)


async def test_logs_by_cursor_tail_and_time(rig):
    steps = ["echo one", on_cue("a"), "echo two >&2", on_cue("b"), "echo thrée", on_cue("c")]
    await rig.running("a", "; ".join([*steps, "printf unfinished"]))
    for line, cue in (("one", "a"), ("two", "b")):
        await rig.logged("a", line)
        rig.cue(cue)
    await rig.logged("a", "thrée")
    page = await rig.page("a")
    assert [line.stream for line in page.lines] == ["stdout", "stderr", "stdout"]
    assert abs(page.lines[0].at - datetime.now(UTC)) < LONG
    assert await rig.lines("a", tail=2) == ["two", "thrée"]
    assert await rig.lines("a", since=page.lines[1].at) == ["two", "thrée"]
    assert await rig.lines("a", since=page.lines[2].at, tail=2) == ["thrée"]
    assert await rig.lines("a", cursor=page.cursor) == []
    end = await rig.page("a", tail=0)
    assert end.lines == ()
    rig.cue("c")
    await rig.gone("a")
    for cursor in (page.cursor, end.cursor):
        assert await rig.lines("a", cursor=cursor) == ["unfinished"]
    assert "cursor" in (await rig.driver.read_logs(LogQuery(uid="a", cursor="../x"))).error


async def test_a_long_log_comes_in_pages_with_every_line_once(rig):
    wide = "head -c 200000 /dev/zero | tr '\\0' x; echo"
    await rig.run("a", f"seq 3000 >&2 & seq 3000; {wide}; wait")
    pages = [await rig.page("a")]
    while pages[-1].more:
        pages.append(await rig.page("a", cursor=pages[-1].cursor))
    assert all(len("".join(texts(page))) <= 128 * 1024 for page in pages)
    lines = [line for page in pages for line in page.lines]
    numbers = [str(number) for number in range(1, 3001)]
    assert [line.text for line in lines if line.stream == "stderr"] == numbers
    out = [line.text for line in lines if line.stream == "stdout"]
    assert (out[:3000], "".join(out[3000:])) == (numbers, "x" * 200000)
    tail = await rig.page("a", tail=0)
    assert await rig.lines("a", cursor=tail.cursor) == []


async def test_checks_run_in_the_tasks_environment(rig):
    await rig.running("a", env={"WORD": "hello"})

    async def check(script, timeout=LONG):
        return await rig.driver.execute("a", ["sh", "-c", script], timeout)

    assert await check('[ "$WORD" = hello ]') is None
    assert await check("echo first; echo sick; exit 2") == "exited with code 2: sick"
    assert await check(FOREVER, timedelta(seconds=0.2)) == "timed out after 0.2s"
    assert "no-such-command" in await rig.driver.execute("a", ["no-such-command"], LONG)
    rig.driver.stop("a", NOW)
    await rig.gone("a")
    assert await check("true") == "the task is not running"


async def test_a_command_has_input_two_outputs_and_an_exit_code(rig):
    await rig.running("a", env={"WORD": "hello"})
    attached = await rig.driver.attach("a", ["sh", "-c", "cat; echo $WORD >&2; exit 5"], None)
    await attached.write(bytes(range(256)))
    await attached.end_input()
    assert await read_all(attached) == (bytes(range(256)), b"hello\n", 5)
    with pytest.raises(CoveyError, match="no-such-command"):
        await rig.driver.attach("a", ["no-such-command"], None)
    with pytest.raises(CoveyError, match="not running"):
        await rig.driver.attach("b", ["true"], None)


async def test_a_terminal_has_a_size_that_can_change(rig):
    await rig.running("a")
    sized = 'until [ "$(stty size)" = "{}" ]; do sleep 0.05; done'.format
    script = f"{sized('30 100')}; echo first; {sized('40 120')}; read word; echo got $word; exit 6"
    attached = await rig.driver.attach("a", ["sh", "-c", script], Size(30, 100))
    await read_until(attached, b"first")
    await attached.resize(Size(40, 120))
    await attached.write(b"it\n")
    said, _, code = await read_all(attached)
    assert (b"got it\r\n" in said, code) == (True, 6)


async def test_a_terminal_has_its_size_from_the_start_and_no_key_detaches(rig):
    await rig.running("a")
    keys = "for n in 1 2; do head -c $n | od -An -tx1; done"
    script = f'size=$(stty size); stty raw -echo; echo "[$size]"; {keys}'
    attached = await rig.driver.attach("a", ["sh", "-c", script], Size(30, 100))
    assert (await attached.read()).data == b"[30 100]\n"
    await attached.write(b"\x10")
    await read_until(attached, b"10")
    await attached.write(b"\x10\x11")
    said, _, code = await read_all(attached)
    assert (said.split(), code) == ([b"10", b"11"], 0)
    with pytest.raises(CoveyError, match="no-such-command"):
        await rig.driver.attach("a", ["no-such-command"], Size(30, 100))


async def test_a_terminals_input_can_end_in_the_middle_of_a_line(rig):
    await rig.running("a")
    attached = await rig.driver.attach("a", ["cat"], Size(24, 80))
    await attached.write(b"abc")
    await attached.end_input()
    assert await read_all(attached) == (b"abcabc", b"", 0)


@pytest.mark.parametrize("terminal", [None, Size(24, 80)])
async def test_closing_ends_a_command_and_its_children(rig, terminal):
    await assert_closing_ends_a_command(rig, terminal)


async def test_a_command_ends_with_its_task(rig):
    await rig.running("a")
    attached = await rig.driver.attach("a", ["sleep", "600"], None)
    rig.driver.stop("a", NOW)
    assert (await read_all(attached))[2] != 0


async def test_input_that_a_command_never_reads_costs_none_of_its_output(rig):
    await rig.running("a")
    attached = await rig.driver.attach("a", ["sh", "-c", "echo done; sleep 1; exit 3"], None)
    async with asyncio.timeout(TIMEOUT):
        for _ in range(64):
            await attached.write(bytes(64 * 1024))
    assert await read_all(attached) == (b"done\n", b"", 3)
