import pytest

from covey.compose.load.env_file import read_env_file
from covey.schemas.manifest.problems import InvalidManifest
from tests.support.compose_files import load_files, messages


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_it_was_saved(encoding, end):
    text = end.join(["A=caf\u00e9  ", "", "  B = 'x", "y'", "C=$A/$GIVEN", "GIVEN"])
    assert read_env_file("vars", text.encode(encoding), {"GIVEN": "g"}) == {
        "A": "caf\u00e9",
        "B": "x\ny",
        "C": "caf\u00e9/g",
        "GIVEN": "g",
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('KEY="hunter2', "no closing quote"),
        ("KEY=x$hunter2", "not set"),
        ("KEY=${hunter2", "single quotes"),
        ("KEY=${hunter2:?hunter2}", "requires a variable"),
        ("hunter2 and more", "not NAME=value"),
        ("KEY='a'hunter2!", "not NAME=value"),
    ],
)
def test_a_problem_gives_the_line_and_nothing_of_the_value(text, cause):
    with pytest.raises(InvalidManifest, match=f"^vars:2: .*{cause}") as raised:
        read_env_file("vars", f"FINE=1\n{text}\n".encode(), {})
    assert "hunter2" not in str(raised.value)


def test_no_message_quotes_a_value_that_was_interpolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = """
        services:
          web:
            image: web
            scale: $KEY
            ports: ["$KEY:80"]
            volumes: ["$KEY:/data"]
            networks: [$KEY]
            depends_on: [$KEY]
            env_file: $KEY
            user: ${UNSET:?$KEY}
            extends: $KEY
    """
    project = load_files({"compose.yaml": text, ".env": "KEY=hunter2"})
    assert [problem.line for problem in project.problems] == list(range(4, 12))
    assert "hunter2" not in str(messages(project.problems))


def test_named_env_files_replace_the_default_and_the_caller_beats_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "compose.yaml": "services: {web: {image: $A-$B-$C-$D}}",
        ".env": "D=default",
        "one": "A=1\nB=1\nC=1",
        "two": "B=${A}2\nC=2",
    }
    project = load_files(files, {"C": "caller"}, env_files=["one", "two"])
    assert project.data["services"]["web"]["image"] == "1-12-caller-"
    with pytest.raises(
        InvalidManifest, match=r"^three: cannot be read: No such file or directory$"
    ):
        load_files(files, env_files=["one", "three"])


def test_a_secret_of_an_included_project_finds_that_project_s_variable(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "compose.yaml": "include: [db/compose.yaml]",
        "db/compose.yaml": "secrets: {key: {environment: KEY}}",
        "db/.env": "KEY=1\nOTHER=2",
    }
    assert load_files(files).variables == {"KEY": "1"}
