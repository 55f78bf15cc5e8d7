"""Writing the runner's logs, and reading them in pages."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.agent.drivers.process.logs import read_pages
from covey.agent.drivers.process.runner import logs
from covey.agent.drivers.shared.logs import ROTATED, LogReads, find_tail
from covey.schemas.protocol import LogQuery


def page_of(directory, **query):
    return next(read_pages(directory, LogQuery(uid="a", **query)))


def numbers(page):
    return [int(line.text) for line in page.lines]


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Logs numbers, about ten to a segment."""
    monkeypatch.setattr(logs, "SEGMENT_BYTES", 220)
    writer = logs.LogWriter(tmp_path)
    return lambda values: [writer.write(logs.STDOUT, b"%d\n" % value) for value in values]


def test_a_cursor_survives_rotation(tmp_path, write):
    cursor, read = None, []
    for start in range(0, 300, 25):
        write(range(start, start + 25))
        page = page_of(tmp_path, cursor=cursor)
        assert page.gap is None
        cursor, read = page.cursor, read + numbers(page)
    assert read == list(range(300))


def test_a_cursor_left_behind_continues_at_the_oldest_line(tmp_path, write):
    write(range(5))
    cursor = page_of(tmp_path).cursor
    write(range(5, 300))
    assert page_of(tmp_path, cursor=cursor) == page_of(tmp_path)
    assert numbers(page_of(tmp_path))[0] > 5
    long_ago = datetime.fromtimestamp(1, UTC)
    for query in ({}, {"cursor": cursor}, {"tail": 300}, {"since": long_ago}):
        assert page_of(tmp_path, **query).gap == ROTATED
    assert page_of(tmp_path, tail=20).gap is None


def test_every_tail_is_exact_across_segments(tmp_path, write):
    write(range(35))
    for tail in range(40):
        assert numbers(page_of(tmp_path, tail=tail)) == list(range(max(35 - tail, 0), 35))
    cursor = page_of(tmp_path, tail=0).cursor
    write([35])
    assert numbers(page_of(tmp_path, cursor=cursor)) == [35]


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from("a\né€😀"), st.integers(1, 20_000)), max_size=5))
def test_long_lines_are_cut_between_characters_and_lose_nothing(stretches):
    text = "".join(character * count for character, count in stretches)
    pieces, rest = logs.split_output(text.encode())
    lines = [line for piece in (*pieces, rest) for line in piece.split(b"\n")]
    assert max(map(len, lines)) <= logs.LONGEST_LINE
    assert "".join(piece.decode() for piece in (*pieces, rest)) == text


def test_since_is_exact_across_segments_and_tail_applies_to_the_rest(tmp_path):
    for segment in range(3):
        seconds = range(segment * 4, segment * 4 + 4)
        (tmp_path / str(segment)).write_text("".join(f"{n * 10**6} o {n}\n" for n in seconds))
    for second in range(14):
        since = datetime.fromtimestamp(second, UTC)
        assert numbers(page_of(tmp_path, since=since)) == list(range(second, 12))
        assert numbers(page_of(tmp_path, since=since, tail=3)) == list(range(max(second, 9), 12))
    assert page_of(tmp_path, tail=1).lines[0].at == datetime.fromtimestamp(11, UTC)
    cursor = page_of(tmp_path, since=datetime.fromtimestamp(13, UTC)).cursor
    (tmp_path / "3").write_text("14000000 o 14\n")
    assert numbers(page_of(tmp_path, cursor=cursor)) == [14]


def test_a_line_has_the_time_of_its_writing(tmp_path, write):
    before = datetime.now(UTC)
    write([1])
    assert abs(page_of(tmp_path).lines[0].at - before) < timedelta(minutes=5)


@pytest.mark.parametrize(
    ("pieces", "count", "kept"),
    [("ooo", 2, 2), ("oOOo", 1, 3), ("oOO", 1, 2), ("oOeo", 1, 3), ("oOe", 2, 2), ("oo", 0, 0)],
)
def test_a_tail_starts_where_its_first_line_does(pieces, count, kept):
    """A capital is a piece that its line goes on after."""
    backwards = [(piece in "eE", piece.islower()) for piece in reversed(pieces)]
    assert find_tail(backwards, count).pieces == kept


async def test_a_read_that_the_agent_has_forgotten_still_ends_where_it_was_asked(tmp_path):
    async def snapshot(query, until):
        return read_pages(tmp_path, query, until)

    writer, lines = logs.LogWriter(tmp_path), b"before\n" * 3000
    writer.write(logs.STDOUT, lines)
    pages = [await LogReads(snapshot).read(LogQuery(uid="a"))]
    while pages[-1].more:
        writer.write(logs.STDOUT, b"after\n")
        pages.append(await LogReads(snapshot).read(LogQuery(uid="a", cursor=pages[-1].cursor)))
    assert b"".join(line.data for page in pages for line in page.lines) == lines
    assert page_of(tmp_path, cursor=pages[-1].cursor).lines[0].text == "after"
