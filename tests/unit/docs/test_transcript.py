"""The tutorial's test notices when the page and the real output differ."""

import pytest

from tests.support.transcript import CTRL_C, Reader, Step, steps

SHOWN = "web: deploying\n...\nweb-1-44235472  1  127.0.0.1:24808  9s   -\n"


def test_a_page_gives_commands_with_their_output_and_exit_codes():
    page = (
        "```sh\ncat > a <<EOF\nb\nEOF\n```\n```yaml\nc: d\n```\n"
        "```console\n$ plan\none\n\ntwo\n$ echo $?\n3\n$ true\n^C\nStopped.\n```\n"
    )
    assert steps(page) == [
        Step("cat > a <<EOF\nb\nEOF\n"),
        Step("plan", "one\n\ntwo\n", exit_code=3),
        Step("true"),
        Step(CTRL_C, "Stopped.\n"),
    ]


@pytest.mark.parametrize("progress", ["", "0/1 ready\n1/1 ready\n"])
def test_ids_ports_ages_and_progress_may_differ(progress):
    reader = Reader()
    assert reader.sees(SHOWN, f"web: deploying\n{progress}web-1-abcdef01  1  127.0.0.1:9  1m  -\n")
    assert reader.types("curl 127.0.0.1:24808") == "curl 127.0.0.1:9"


@pytest.mark.parametrize(
    "output",
    [
        SHOWN.replace("deploying", "failed"),
        SHOWN.replace("  1  ", "  2  "),
        SHOWN.replace("web-1", "web-2"),
        f"warning\n{SHOWN}",
        f"{SHOWN}warning\n",
        "",
    ],
)
def test_nothing_else_may_differ(output):
    assert not Reader().sees(SHOWN, output)


def test_an_address_that_is_shown_twice_must_stay_the_same():
    reader = Reader()
    assert reader.sees("127.0.0.1:1\n", "127.0.0.1:5\n")
    assert not reader.sees("127.0.0.1:1\n", "127.0.0.1:6\n")
