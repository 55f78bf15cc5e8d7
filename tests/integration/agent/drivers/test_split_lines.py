"""The Engine cuts a long line into pieces, and stamps them all with the time of the first."""

import pytest

from tests.support.agent.driver import FOREVER, on_cue

PIECE = 16384
NUMBERS = [str(number) for number in range(1, 301)]


@pytest.fixture
def engine_and_image(docker_socket, busybox_image):
    return docker_socket, busybox_image


def piece(letter):
    return f"head -c {PIECE} /dev/zero | tr '\\0' {letter}"


@pytest.mark.parametrize("pause", ["true", "sleep 1"], ids=["quick", "slow"])
async def test_a_line_that_the_other_stream_interrupts_is_read_once(rig, pause):
    steps = {
        "a" * PIECE: piece("a"),
        "300": f"{pause}; seq 300 >&2",
        "b" * PIECE + "end": f"{piece('b')}; echo end",
        "last": "seq 300; echo last",
    }
    script = "".join(f"{on_cue(index)}; {step}; " for index, step in enumerate(steps.values()))
    await rig.running("a", script + FOREVER)

    async def take_step(index):
        rig.cue(str(index))
        await rig.logged("a", list(steps)[index])

    await take_step(0)
    await take_step(1)
    halfway = await rig.page("a")
    await take_step(2)
    rest = "b" * PIECE + "end"
    assert await rig.lines("a", cursor=halfway.cursor) == [rest]
    end = await rig.page("a", tail=0)
    await take_step(3)
    assert await rig.lines("a", cursor=end.cursor) == [*NUMBERS, "last"]


async def test_following_from_a_tail_gets_the_rest_of_a_line_that_began_long_before(rig):
    script = f"{piece('a')}; {on_cue(0)}; seq 1000 >&2; {on_cue(1)}; echo end; {FOREVER}"
    await rig.running("a", script)
    await rig.logged("a", "a" * PIECE)
    rig.cue("0")
    await rig.logged("a", "1000")
    tail = await rig.page("a", tail=1)
    rig.cue("1")
    await rig.logged("a", "end")
    assert [line.data for line in (await rig.page("a", cursor=tail.cursor)).lines] == [b"end\n"]


async def test_a_follower_goes_on_from_a_cursor_that_an_earlier_agent_gave(rig):
    await rig.run("a", "echo one; sleep 0.01; echo two")
    at = (await rig.page("a")).lines[0].at
    cursor = f"{int(at.timestamp())}{at.microsecond:06}999.1:0.0"
    assert await rig.lines("a", cursor=cursor) == ["two"]
