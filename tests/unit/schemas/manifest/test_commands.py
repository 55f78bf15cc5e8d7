import subprocess

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from covey.schemas.manifest.values import split_command
from tests.support.manifests import manifest, problem, spec_of


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sleep 60\n", ["sleep", "60"]),
        ("serve --port={{ .Ports.http }}", ["serve", "--port={{.Ports.http}}"]),
        ("""python -c "print('a; b')" ''""", ["python", "-c", "print('a; b')", ""]),
        ("sh -c 'echo $HOME | cat'", ["sh", "-c", "echo $HOME | cat"]),
        (r"cat a\ b c#d", ["cat", "a b", "c#d"]),
    ],
)
def test_a_command_without_shell_syntax_is_split(text, words):
    assert split_command(text) == words


@pytest.mark.parametrize(
    "text",
    [
        "a && b",
        "a > f",
        'a "$B"',
        "a *.txt",
        "a ~/f",
        "A=1 b",
        "exec a",
        "exit 1",
        "a\nb",
        "a # it's",
    ],
)
def test_a_command_with_shell_syntax_goes_to_the_shell_as_written(text):
    assert split_command(text) == ["/bin/sh", "-c", text]


def test_both_commands_of_a_task_may_be_strings():
    task = spec_of(command="sleep 60", task="check: {command: test -e ok}").task
    assert (task.command, task.check.command) == (("sleep", "60"), ("test", "-e", "ok"))


def test_an_unclosed_quote_is_refused():
    assert "never closed" in problem(manifest(command="echo it's"))


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from(["a", " ", "\\ ", "\\\\", "'b \\'", '"\\" \\c"', "''", "#", "="])))
def test_splitting_gives_the_words_that_the_shell_would(pieces):
    text = "printf '%s|' first " + "".join(pieces) + " last"
    words = split_command(text)
    assume(words[0] == "printf")
    from_shell = subprocess.check_output(["/bin/sh", "-c", text], text=True)
    assert from_shell.split("|")[:-1] == words[2:]
