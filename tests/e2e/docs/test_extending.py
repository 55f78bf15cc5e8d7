"""The page on extending Covey, followed on a copy of the source."""

import json
import re
import shutil
import subprocess
import tomllib

import pytest

from tests.support.cluster.warm import COVEY
from tests.support.paths import ROOT
from tests.support.waiting import eventually

PAGE = (ROOT / "docs/internals/extending.md").read_text("utf-8")
[NOTE] = re.findall(r"(?ms)^```yaml\n(.*?)^```", PAGE)
SERVICE = """apiVersion: covey/v1
kind: Service
metadata: {name: hello}
spec: {replicas: 0, task: {command: [sleep, "600"]}}
"""
BOTH = f"{SERVICE}---\n{NOTE}"


def follow(title, source):
    """Write a section's files and apply its diffs. Returns the paths that it touched."""
    section = PAGE.partition(f"\n## {title}\n")[2].partition("\n## ")[0]
    blocks = re.findall(r"(?ms)^```(python|diff)\n(?:#|---) (\S+)\n(.*?)^```", section)
    for language, path, body in blocks:
        file = source / path
        file.write_text(body if language == "python" else patched(file.read_text(), body))
    return {path for _, path, _ in blocks}


def patched(text, diff):
    for hunk in diff.split("@@\n"):
        lines = hunk.splitlines(keepends=True)
        old, new = ("".join(each[1:] for each in lines if each[0] != sign) for sign in "+-")
        assert text.count(old) == 1, f"the page is out of date at:\n{old}"
        text = text.replace(old, new)
    return text


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A copy that every process started afresh imports in place of the checkout."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for folder in project["tool"]["setuptools"]["package-dir"].values():
        shutil.copytree(ROOT / folder, tmp_path / "source/covey" / folder)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "source"))
    return tmp_path / "source/covey"


def bearer(cluster, name, role, *namespaces):
    asked = {"name": name, "role": role, "namespaces": namespaces}
    return {"Authorization": f"Bearer {cluster.request('POST', '/v1/tokens', json=asked)['token']}"}


def rows(result):
    return [line.split() for line in result.stdout.splitlines()]


def test_a_kind_takes_its_model_and_its_line_in_the_registry(source, start_cluster, tmp_path):
    assert follow("A kind", source) == {"schemas/objects/note.py", "schemas/objects/kinds.py"}
    cluster = start_cluster(nodes=1, cold=True)
    covey, http = cluster.covey, cluster.http

    refused = covey(
        "apply", "-f", "-", input=BOTH.replace("priority: 2", "priority: 9"), check=False
    )
    line = BOTH.splitlines().index("  priority: 2") + 1
    assert refused.returncode == 1
    assert f"stdin:{line}: spec.priority: must be from 1 to 5, not 9" in refused.stderr
    assert cluster.get("/v1/services")["items"] == cluster.get("/v1/notes")["items"] == []

    applied = covey("apply", "-f", "-", input=BOTH).stdout
    assert "hello: created, deploying version 1" in applied
    assert "note hello: created\n" in applied
    assert [row[:2] for row in rows(covey("get", "nt", "-l", "team=shop"))] == [
        ["NAME", "PRIORITY"],
        ["hello", "2"],
    ]

    edited = NOTE.replace("priority: 2", "priority: 1")
    planned = covey("plan", "-f", "-", input=edited, check=False)
    assert planned.returncode == 3
    assert "note hello: would be updated\n  ~ spec.priority: 2 -> 1\n\n" in planned.stdout

    watching = [*COVEY, "get", "notes", "-w", "-o", "json"]
    with subprocess.Popen(watching, env=cluster.cli_env, stdout=subprocess.PIPE) as watch:
        try:
            assert len(json.loads(watch.stdout.readline())["items"]) == 1
            covey("apply", "-f", "-", "--if-generation", "1", input=edited)
            assert json.loads(watch.stdout.readline())["object"]["spec"]["priority"] == 1
        finally:
            watch.terminate()

    described = covey("describe", "note", "hello").stdout
    assert re.search(r"Labels: +team=shop\n.*\nChanged by: +admin\nGeneration: +2\n", described)
    assert 'Spec:\n  text: "Ask before you scale web."\n  priority: 1' in described

    path = "/v1/namespaces/default/notes/hello"
    reader, other = bearer(cluster, "eye", "viewer"), bearer(cluster, "ci", "deployer", "bank")
    note = http.get(path, headers=reader).json()
    assert note["spec"]["priority"] == 1
    assert http.get(path, headers=other).status_code == 403
    assert http.get("/v1/notes", headers=other).json()["items"] == []
    for token in (reader, other):
        assert http.delete(path, headers=token).status_code == 403
        assert http.post("/v1/apply", json=note, headers=token).status_code == 403
    feed = "/v1/events?kind=notes&recent=10&follow=false"
    assert "covey.note.created" in http.get(feed, headers=reader).text
    assert "covey.note" not in http.get(feed, headers=other).text

    saving = covey("backup", backup := tmp_path / "backup.json")
    assert "1 note" in saving.stdout + saving.stderr
    unpack = (
        "import sys, pathlib; from covey.bus.backup.file import unpack;"
        "from covey.bus.backup.restore import hashes_of;"
        "from covey.schemas.api.backup import parse_backup;"
        "saved = unpack(parse_backup(pathlib.Path(sys.argv[1]).read_bytes()));"
        "print(hashes_of(saved)['covey:parts:Note:spec'])"
    )
    restored = subprocess.check_output([COVEY[0], "-P", "-c", unpack, backup], text=True)
    assert "Ask before you scale web." in restored

    assert covey("delete", "note", "hello").stdout == "note hello: deleted\n"
    assert http.get(path).status_code == 404
    assert cluster.service("hello")
    eventually(lambda: "covey.note.deleted" in http.get(feed).text)
    events = rows(covey("events", "--kind", "notes"))
    assert [row[2:5] for row in events] == [
        ["note", verb, "hello"] for verb in ("created", "updated", "deleted")
    ]


def test_a_field_a_verb_and_a_controller(source, start_cluster):
    for title in ("A kind", "A field", "A verb", "A controller"):
        assert follow(title, source)
    cluster = start_cluster(nodes=1, cold=True)
    refused = cluster.covey("apply", "-f", "-", input=f"{NOTE}  copies: 9\n", check=False)
    assert "spec.copies: must be at most 5 unless priority is 1" in refused.stderr
    cluster.covey("apply", "-f", "-", input=f"{NOTE}  copies: 2\n")
    assert cluster.covey("note", "hello").stdout == "Ask before you scale web.\n" * 2
    path = "/v1/namespaces/default/notes/hello"
    eventually(lambda: cluster.get(path)["status"] == {"words": 5})
    assert "word-counter" in cluster.get("/v1/leaders")["leaders"]
