import io
import subprocess
from contextlib import redirect_stdout
from functools import cache

import pytest

from covey.cli.commands.completion import completion

COMPLETE = """
source "$1"; shift
COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); COMP_LINE="$*"; COMP_POINT=${#COMP_LINE}
$(complete -p covey | sed 's/.*-F \\([^ ]*\\).*/\\1/') covey "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
printf '%s\\n' "${COMPREPLY[@]}"
"""


@cache
def script(shell):
    with redirect_stdout(io.StringIO()) as output:
        completion(shell)
    return output.getvalue()


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("covey ro", "rollout"),
        ("covey rollout pro", "promote"),
        ("covey apply --det", "--detach"),
        ("covey apply -f we", "web.yaml"),
        ("covey get services -o js", "json"),
        ("covey completion f", "fish"),
    ],
)
def test_bash_completes(tmp_path, line, offered):
    (tmp_path / "script").write_text(script("bash"))
    (tmp_path / "web.yaml").touch()
    command = ["bash", "--norc", "-c", COMPLETE, "bash", "./script", *line.split()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert offered in result.stdout.split(), result.stderr


@pytest.mark.parametrize(
    ("shell", "hook"), [("zsh", "#compdef covey"), ("fish", "complete -c covey")]
)
def test_the_other_shells_get_their_own_scripts(shell, hook):
    assert hook in script(shell)
    assert "promote" in script(shell)
    assert {"zsh": ":file:_files", "fish": "-l file -r -F"}[shell] in script(shell)
