from covey.agent.drivers.process.runner import logs
from covey.schemas.base import to_json
from tests.support.agent.node import UNTIL_GO, python, sh
from tests.support.waiting import until


async def test_streams_are_kept_apart_and_a_cursor_continues(node):
    node.assign("a", sh(f"echo one >&2; {UNTIL_GO}; printf 'two\\377'"))
    await until(lambda: node.log("a"))
    first = await node.page("a")
    node.file("a", "go").touch()
    await node.finished("a")
    lines = (*first.lines, *(await node.page("a", cursor=first.cursor)).lines)
    assert [(line.stream, line.text) for line in lines] == [("stderr", "one"), ("stdout", "two�")]


async def test_an_endless_line_of_control_characters_comes_in_bounded_pages(node):
    node.assign("a", python("print('\\1' * 200_000, end='')"))
    await node.finished("a")
    assert len(to_json(await node.page("a"))) < 130 * 1024
    assert "".join(await node.log("a")) == "\1" * 200_000


async def test_a_flood_is_rotated_and_starves_no_other_task(node):
    node.assign("flood", ["yes"])
    directory = node.directory / "runner/logs/flood"
    await until(lambda: min(logs.segments(directory), default=0) > 0)
    node.assign("quiet", ["echo", "heard"])
    await node.finished("quiet")
    assert await node.log("quiet") == ["heard"]
    node.assign("flood", ["yes"], run=False)
    await node.finished("flood")
    assert sum(path.stat().st_size for path in directory.iterdir()) < 13 * 1024 * 1024
    assert await node.log("flood", tail=2) == ["y", "y"]


async def test_an_unknown_task_and_a_bad_cursor_are_errors(node):
    node.assign("a", ["true"])
    assert "no record" in (await node.page("../a")).error
    assert "cursor" in (await node.page("a", cursor="../1:0")).error


async def test_the_start_of_a_line_is_there_while_its_task_runs(node):
    node.assign("a", sh(f"printf 'Loading'; {UNTIL_GO}; echo ' done'"))
    await until(lambda: node.log("a"))
    first = await node.page("a")
    assert [line.data for line in first.lines] == [b"Loading"]
    node.file("a", "go").touch()
    await node.finished("a")
    assert await node.log("a", cursor=first.cursor) == [" done"]
    assert await node.log("a") == ["Loading done"]
