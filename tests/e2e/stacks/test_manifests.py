"""A directory of manifests as a stack, from the command line."""

import json
from pathlib import Path

import pytest

from tests.support.cli.command import job, manifest
from tests.support.waiting import eventually

SECRET = "apiVersion: covey/v1\nkind: Secret\nmetadata: {name: login}\nspec: {%s}\n"
WEB = manifest(
    script='printf %s "$GREETING $LOGIN" > "$OUT"; exec sleep 600',
    task={
        "env": {"GREETING": "{{.Vars.GREETING}}", "OUT": "{{.Vars.OUT}}"},
        "secrets": [{"name": "login", "env": "LOGIN"}],
    },
    replicas="{{.Vars.COUNT}}",
)


@pytest.fixture
def apply(covey, tmp_path):
    Path("site").mkdir()
    files = {
        "site/web.json": WEB,
        "site/worker.json": manifest("worker"),
        "site/seed.json": job(),
        "site/login.yaml": SECRET % "file: login.txt",
        "site/login.txt": "hunter2",
        "vars.env": f"OUT={tmp_path}/out\nCOUNT=1\nGREETING=overridden\n",
    }
    for name, text in files.items():
        Path(name).write_text(text)

    def run(*flags, verb="apply", code=0):
        variables = "--var-file", "vars.env", "--var", "GREETING=a=b, c"
        result = covey(verb, "-f", "site", "--stack", "site", "-n", "staging", *variables, *flags)
        assert result.code == code, result
        assert "hunter" not in result.out + result.err
        return result.out + result.err

    yield run
    covey("delete", "stack", "site")


def versions(covey):
    items = json.loads(covey("get", "services", "-n", "staging", "-o", "json").out)["items"]
    return {each["metadata"]["name"]: each["rollout"]["version"] for each in items}


def test_a_stack_is_planned_applied_edited_pruned_and_deleted(covey, apply):
    assert "secret staging/login: would be created" in apply(verb="plan", code=3)
    apply()
    eventually(lambda: Path("out").exists() and Path("out").read_text() == "a=b, c hunter2")
    assert apply(verb="plan") == "Unchanged: secret login, job seed, web, worker.\n"
    row = covey("get", "stacks").out.splitlines()[1].split()
    assert row[:6] == ["staging", "site", "2", "1", "1", "0"]

    Path("site/login.txt").write_text("hunter3")
    assert "Unchanged: job seed, worker." in apply(verb="plan", code=3)
    apply()
    eventually(lambda: Path("out").read_text() == "a=b, c hunter3")
    assert versions(covey) == {"web": 2, "worker": 1}

    assert covey("scale", "web", 2, "-n", "staging").code == 0
    assert "spec.replicas: 2 -> 1" in apply(verb="plan", code=3)

    Path("site/worker.json").unlink()
    named = "no longer in its files, but still deployed: service worker"
    assert named in apply(verb="plan", code=3)
    assert named in apply()
    assert named in covey("status").out
    assert "To prune:" in covey("describe", "stack", "site").out
    assert "staging/worker: would be deleted" in apply("--prune", verb="plan", code=3)
    assert "staging/worker: deleted" in apply("--prune")
    assert versions(covey) == {"web": 2}
    assert named not in covey("status").out

    assert "stack site: deleted" in apply(verb="delete")
    for kind in ("stacks", "services", "jobs"):
        assert "staging" not in covey("get", kind, "-A").out
    assert covey("delete", "stack", "site").code == 1


def test_only_the_shared_volumes_that_nothing_uses_any_more_are_named(covey, apply):
    def using(*names):
        return {"volumes": [{"name": name, "path": name, "shared": True} for name in names]}

    Path("site/seed.json").write_text(job(task=using("seeds", "files")))
    for name in ("worker", "mailer"):
        Path(f"site/{name}.json").write_text(manifest(name, task=using("files")))
    apply()

    def kept(said):
        [line] = [line for line in said.splitlines() if "volumes kept" in line]
        assert "`covey delete volume NAME -n staging`" in line
        return [name for name in ("files", "seeds") if name in line]

    Path("site/seed.json").unlink()
    assert kept(apply("--prune")) == ["seeds"]
    assert kept(apply(verb="delete")) == ["files"]
    for name in ("files", "seeds"):
        assert covey("delete", "volume", name, "-n", "staging").code == 0


def test_an_apply_that_fails_ends_by_naming_what_failed(apply):
    Path("site/seed.json").write_text(job(script="exit 4"))
    last = apply(code=3).splitlines()[-1]
    assert last == "stack site: these did not succeed: job seed. The rest stays as applied."


def test_a_secret_comes_from_a_variable_and_goes_last(covey, monkeypatch):
    user = manifest(task={"secrets": [{"name": "login", "env": "LOGIN"}]})
    Path("all.yaml").write_text(f"{user}\n---\n{SECRET % 'variable: LOGIN'}")
    refused = covey("apply", "-f", "all.yaml")
    assert (refused.code, refused.out) == (1, "")
    assert refused.err.startswith("all.yaml:6: spec.variable: that variable is not set")
    monkeypatch.setenv("LOGIN", "hunter2")
    assert covey("apply", "-f", "all.yaml").code == 0
    deleted = covey("delete", "-f", "all.yaml")
    assert (deleted.code, "secret login: deleted" in deleted.out) == (0, True), deleted


def test_uploads_that_are_too_large_together_are_refused_by_name(covey):
    sizes = {f"login-{n}": 490_000 + 100 * n for n in range(7)}
    for name, size in sizes.items():
        Path(name).write_bytes(b"x" * size)
        Path(f"{name}.yaml").write_text(SECRET.replace("login", name) % f"file: {name}")
    refused = covey("apply", "-f", ".", "--stack", "large")
    assert (refused.code, refused.out) == (1, "")
    assert "at most 4Mi" in refused.err
    assert "From the largest: login-6, login-5" in refused.err


def test_a_stack_has_events_and_none_holds_a_value(covey, apply):
    def events():
        return covey("events", "-n", "staging", "-o", "json").out

    apply("--detach")
    eventually(lambda: "covey.stack.created" in events())
    assert ("covey.secret.created" in events(), "hunter" in events()) == (True, False)
