"""Wrong usage, and the errors that need no cluster."""

import pkgutil

import pytest

from covey.cli import commands
from covey.cli.main import _COMMANDS
from tests.support.cli.command import manifest


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("aply", 'did you mean "apply"'),
        ("get taks", 'did you mean "tasks"'),
        ("get tasks -o xml", "xml"),
        ("get tasks web -l a=b", "leave out the name"),
        ("apply", "--file"),
        ("apply -f x --detatch", "--detatch"),
        ("apply -f x --timeout 5", "not a duration"),
        ("scale web 2.5", "whole number"),
        ("scale web -1", "whole number"),
        ("logs web --tail=-1", "tail"),
        ("exec web ls -l", "put `--` first"),
        ("run web ls -l", "`covey run web -- ls -l`"),
        ("run web -it --detach -- sh", "cannot go with --detach"),
        ("run web -e DEBUG -- true", "KEY=VALUE"),
        ("delete task x", "only services"),
        ("delete run x", "`covey cancel RUN`"),
        ("-n shop run seed", "put flags after the command"),
        ("pause report", "`covey job pause JOB`"),
        ("job run seed", "`covey run JOB`"),
        ("cancel run x", "Too many arguments: 'x'."),
        ("node drain node-1 --deadline 5", "--deadline"),
        ("node label node-1 zone", "KEY=VALUE"),
    ],
)
def test_wrong_usage_exits_2(offline, arguments, complaint):
    result = offline(*arguments.split())
    assert (result.code, result.out) == (2, "")
    assert complaint in result.err


def test_apply_reports_every_bad_file_without_a_cluster(offline, tmp_path):
    for folder in ("app", "empty"):
        (tmp_path / folder).mkdir()
    (tmp_path / "app/notes.txt").write_text("not a manifest")
    (tmp_path / "app/good.json").write_text(manifest("good"))
    (tmp_path / "app/web.yaml").write_text(
        "apiVersion: covey/v1\nkind: Service\nmetadata: {name: web}\n"
        "spec:\n  replcas: 2\n  task: {command: [x]}\n"
    )
    result = offline("apply", "-f", "app", "-f", "missing.yaml", "-f", "empty")
    assert result.code == 1
    assert result.err.splitlines() == [
        "missing.yaml: cannot be read: No such file or directory",
        "empty: holds no .yaml, .yml or .json files",
        'app/web.yaml:5: spec.replcas: unknown field; did you mean "replicas"?',
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        "restart web",
        "stats",
        "logout",
        "node undrain node-1",
        "secret unset a",
        "rollout redo web",
        "get pods",
        "apply -f x --filter a",
        "get tasks -o jsonpath",
    ],
)
def test_no_command_with_another_meaning_is_offered(offline, arguments):
    result = offline(*arguments.split())
    assert result.code == 2
    assert "did you mean" not in result.err.lower()


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("node drian node-1", 'Did you mean "drain"?'),
        ("apply -f x --detatch", "Did you mean --detach?"),
        ("get tasks -o ymal", 'Did you mean "yaml"?'),
        ("apply -f x \u2013detach", "U+2013 (en dash)"),
    ],
)
def test_a_typo_is_pointed_out(offline, arguments, hint):
    assert hint in offline(*arguments.split()).err


def test_each_module_of_commands_is_a_verb_of_that_name():
    modules = {module.name for module in pkgutil.iter_modules(commands.__path__)}
    assert {name.replace("-", "_") for name, *_ in _COMMANDS} == modules


@pytest.mark.parametrize("verb", [name for name, *_ in _COMMANDS])
def test_each_verb_has_help(offline, verb):
    result = offline(verb, "--help")
    assert result.code == 0
    assert f"Usage: covey {verb}" in result.out
