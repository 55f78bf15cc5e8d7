"""The Engine cuts a long line into pieces, and stamps them all with the time of the first."""

import pytest

from tests.drivers.rig import FOREVER, on_cue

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
        "end": f"{piece('b')}; echo end",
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
    rest = ["b" * PIECE, "end"]
    assert await rig.lines("a", cursor=halfway.cursor) == rest
    assert await rig.lines("a", tail=3) == ["300", *rest]
    end = await rig.page("a", tail=0)
    await take_step(3)
    assert await rig.lines("a", cursor=end.cursor) == [*NUMBERS, "last"]
