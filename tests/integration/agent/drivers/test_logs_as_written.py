"""Both drivers give back what a task wrote, up to the moment of asking, and mark any gap."""

import pytest

from covey.agent.drivers.docker.engine.client import EngineSetup
from tests.support.agent.driver import FOREVER, NOW, TIMEOUT, on_cue
from tests.support.waiting import until

FILLER = "x" * 990


@pytest.fixture(params=["process", "local", "json-file"])
def log_driver(request):
    return request.param


@pytest.fixture
def engine_and_image(request, log_driver, monkeypatch):
    if log_driver == "process":
        return ()
    usual = EngineSetup.of
    monkeypatch.setattr(EngineSetup, "of", lambda info: usual(info | {"LoggingDriver": log_driver}))
    return [request.getfixturevalue(name) for name in ("docker_socket", "busybox_image")]


async def read(rig, uid, **query):
    pages = [await rig.page(uid, **query)]
    while pages[-1].more:
        pages.append(await rig.page(uid, cursor=pages[-1].cursor))
    return pages


def written(pages):
    return b"".join(line.data for page in pages for line in page.lines)


def numbers(pages):
    return [int(line.split()[0]) for line in written(pages).split(b"\n")[:-1]]


def gaps(pages):
    return [number for number, page in enumerate(pages) if page.gap]


async def test_every_byte_comes_back(rig, log_driver):
    # json-file stores text, so it loses invalid UTF-8, and a character that the Engine cuts in two.
    character, invalid = ("é", b"") if log_driver == "json-file" else ("€", b"\xff")
    wide, last = character.encode() * 90_000 + b"\n", b"no newline"
    output = b"a\r\n\rb" + invalid + b"\0\x1b[31m\n\n" + b"x" * 16384 + b"\n" + wide + last
    rig.shared.mkdir(parents=True)
    (rig.shared / "output").write_bytes(output)
    await rig.run("a", 'cat "$SHARED/output"')
    pages = await read(rig, "a")
    assert (written(pages), gaps(pages)) == (output, [])
    assert written(await read(rig, "a", tail=2)) == wide + last


async def test_a_read_of_a_flood_ends_and_has_no_hole(rig):
    await rig.running("a", f"seq 999999999 | sed 's/$/ {FILLER}/'")

    async def rotated():
        return (await rig.page("a")).gap

    await until(rotated, TIMEOUT)
    whole, tail = await read(rig, "a"), await read(rig, "a", tail=2000)
    rig.driver.stop("a", NOW)
    assert (gaps(whole), gaps(tail)) == ([0], [])
    # The oldest line may have lost its start, and the newest may lack its end.
    for kept, least in ((numbers(whole[1:])[1:], 4000), (numbers(tail), 1999)):
        assert len(kept) >= least
        assert kept == list(range(kept[0], kept[0] + len(kept)))


async def test_a_follower_that_rotation_overtakes_is_told(rig):
    burst = f"seq 22000 | sed 's/$/ {FILLER}/'"
    await rig.running("a", f"echo 0; {on_cue('go')}; {burst}; echo > $SHARED/done; {FOREVER}")
    await rig.logged("a", "0")
    first = await rig.page("a")
    rig.cue("go")
    await rig.written("done")
    rig.driver.stop("a", NOW)
    await rig.gone("a")
    pages = await read(rig, "a", cursor=first.cursor)
    assert (first.gap, gaps(pages), numbers(pages[1:])[-1]) == (None, [0], 22000)
    assert (await rig.page("a", cursor=pages[-1].cursor)).gap is None
