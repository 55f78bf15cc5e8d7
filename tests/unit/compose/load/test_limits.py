"""The limits hold for a project as a whole."""

import os

import pytest

from covey.schemas.manifest.problems import InvalidManifest
from tests.support.compose_files import load_files, messages


def numbered(template, count):
    return "\n".join(template.format(n=n, next=n + 1) for n in range(count))


def includes(times, depth):
    files = {f"{n}.yaml": f"include: [{f'{n + 1}.yaml, ' * times}]" for n in range(depth)}
    return files | {"compose.yaml": "include: [0.yaml]", f"{depth}.yaml": "services: {}"}


BOMBS = {
    "aliases": (
        {"compose.yaml": "x-0: &a0 [a]\n" + numbered("x-{next}: &a{next} [*a{n}, *a{n}]", 30)},
        "250,000 values",
    ),
    "variables": (
        {"compose.yaml": "services: {}", ".env": "A0=a\n" + numbered("A{next}=$A{n}$A{n}", 60)},
        "characters",
    ),
    "one variable often": (
        {"compose.yaml": "x-a: " + "$A" * 10_000, ".env": "A=" + "a" * 100_000},
        "characters",
    ),
    "extends": (
        {
            "compose.yaml": f"services:\n  base: {{image: {'a' * 200_000}}}\n"
            + numbered("  s{n}: {{extends: base}}", 100)
        },
        "characters",
    ),
    "a chain of extends": (
        {"compose.yaml": "services:\n" + numbered("  s{n}: {{extends: s{next}}}", 40)},
        "nested deeper",
    ),
    "includes that fan out": (
        includes(1, 30)
        | {f"{n}.yaml": f"include: [{n + 1}.yaml, a/../{n + 1}.yaml]" for n in range(30)},
        "1,000 files",
    ),
    "a chain of includes": (includes(1, 40), "nested deeper"),
    "files that are large together": (
        {"compose.yaml": "services: {web: {image: web, env_file: [a, b]}}"}
        | dict.fromkeys("ab", "#" * 3 * 2**20),
        "larger than the limit of 4Mi",
    ),
    "many overrides of one list": (
        {
            "compose.yaml": "x-a:\n" + numbered("- a{n}", 1000) + "\n---\nx-a: [b]" * 300,
        },
        "250,000 values",
    ),
    "port ranges": (
        {"compose.yaml": "services: {web: {image: web, ports: [1-65535]}}"},
        "250,000 values",
    ),
}


@pytest.fixture(autouse=True)
def in_a_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("bomb", BOMBS)
def test_too_much_is_refused(bomb):
    files, cause = BOMBS[bomb]
    with pytest.raises(InvalidManifest, match=cause):
        load_files(files)


def test_variables_nest_only_so_deep():
    project = load_files({"compose.yaml": "x-a: " + "${A:-" * 5000 + "}" * 5000})
    assert "nested deeper than the limit" in project.problems[0].message


@pytest.mark.parametrize("path", ["pipe", "/dev/zero", "."])
@pytest.mark.parametrize(
    "use",
    [
        "include: [PATH]",
        "services: {web: {image: web, env_file: PATH}}",
        "services: {web: {extends: {file: PATH, service: web}}}",
    ],
)
def test_only_regular_files_are_read(path, use):
    os.mkfifo("pipe")
    (message,) = messages(load_files({"compose.yaml": use.replace("PATH", path)}).problems)
    assert message.endswith(f'cannot read "{path}": it is not a regular file')


def test_an_env_file_may_be_a_pipe_that_the_shell_opened():
    reading, writing = os.pipe()
    os.write(writing, b"A=1")
    os.close(writing)
    with open(reading):
        project = load_files({"compose.yaml": "services:"}, env_files=[f"/dev/fd/{reading}"])
    assert project.variables == {"A": "1"}
