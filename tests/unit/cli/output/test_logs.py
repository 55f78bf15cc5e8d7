"""How tasks' output is printed."""

from base64 import b64encode

from covey.cli.output.logs import LineWriter
from covey.schemas.protocol import LogLine


def test_pieces_are_joined_and_only_marked_lines_are_broken(capfdbinary):
    def piece(data, stream="stdout", partial=False):
        return LogLine(stream=stream, text="", raw=b64encode(data).decode(), partial=partial)

    lines = [piece(b"a\xff", partial=True), piece(b"oops", "stderr"), piece(b"b")]
    writer = LineWriter(timestamps=False)
    writer.write("one", lines)
    assert capfdbinary.readouterr().out == b"oops\na\xffb\n"
    writer.named = True
    for task in ("one", "one", "two"):
        writer.write(task, [piece(b"x", partial=True)])
        writer.flush()
    assert capfdbinary.readouterr().out == b"one | xx\ntwo | x"
