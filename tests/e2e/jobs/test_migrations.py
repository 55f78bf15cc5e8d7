"""examples/jobs through a life of releases, on a real PostgreSQL and from the command line."""

import pytest

from tests.support.docker.postgres import postgres_image
from tests.support.paths import ROOT


class Example:
    def __init__(self, cluster, folder, image):
        self.cluster, self._folder, self._image = cluster, folder, image

    def apply(self, release, *edits):
        """Each edit is a text of notes.yaml, and what to put in its place."""
        for path in (ROOT / "examples" / "jobs").glob("*.yaml"):
            text = path.read_text().replace("postgres:17", self._image)
            own = (('RELEASE: "1"', f'RELEASE: "{release}"'), *edits)
            for old, new in own if path.name == "notes.yaml" else ():
                assert old in text
                text = text.replace(old, new)
            (self._folder / path.name).write_text(text)
        return self.cluster.covey("apply", "-f", self._folder, check=False, timeout=240)

    def query(self, statement):
        return self.cluster.covey("run", "notes", "--", "psql", "-Atc", statement).stdout.split(
            "\n"
        )[:-1]

    def hooks(self):
        runs = self.cluster.get("/v1/runs", job="notes")["items"]
        hooks = (run for run in runs if run["spec"]["trigger"] == "hook")
        return sorted(hooks, key=lambda run: run["spec"]["version"])

    def migrations(self):
        """How the hooks ended, and how many the database has seen."""
        [count] = self.query("SELECT count(*) FROM migrations")
        return [run["status"]["state"] for run in self.hooks()], int(count)

    def release(self):
        return self.cluster.covey("exec", "notes", "--", "sh", "-c", "echo $RELEASE").stdout.strip()

    def tasks(self, service="notes"):
        """Every task that it has had, and how each is."""
        return {
            task["metadata"]["name"]: (task["spec"]["desired"], task["status"]["state"])
            for task in self.cluster.tasks(service)
        }


@pytest.fixture
def example(docker_socket, start_cluster, tmp_path):
    with postgres_image() as image:
        cluster = start_cluster(nodes=2)
        yield Example(cluster, tmp_path, image)
        cluster.delete_services()


@pytest.mark.timeout(600)
def test_a_migration_runs_once_before_each_release_and_never_for_a_way_back(example):
    cluster, covey = example.cluster, example.cluster.covey
    covey("secret", "set", "db-password", input="s3cret")

    # Neither the hook nor the app tries twice, so the wrong order would fail.
    installed = example.apply(1)
    assert installed.returncode == 0, installed.stdout + installed.stderr
    assert example.migrations() == (["succeeded"], 1)
    [db], [hook], apps = cluster.tasks("db"), example.hooks(), cluster.tasks("notes")
    assert len(apps) == 2
    assert db["status"]["startedAt"] < hook["status"]["startedAt"]
    assert hook["status"]["finishedAt"] < min(task["status"]["startedAt"] for task in apps)
    assert covey("run", "tidy").stdout == "DELETE 0\n"
    refused = covey("run", "notes", "--", "psql", "-c", "TABLE nothing", check=False)
    assert (refused.returncode, '"nothing" does not exist' in refused.stderr) == (1, True)
    assert example.apply(1).returncode == 0

    new_column = (
        "INSERT INTO migrations",
        "ALTER TABLE notes ADD tag text; INSERT INTO migrations",
    )
    assert example.apply(2, new_column, ("(text)", "(tag)")).returncode == 0
    assert example.migrations() == (["succeeded"] * 2, 2)
    assert example.query("SELECT DISTINCT tag FROM notes WHERE text IS NULL") == ["from release 2"]

    before = example.tasks()
    failed = example.apply(3, ("CREATE", "CRATE"))
    assert (failed.returncode, 'syntax error at or near "CRATE"' in failed.stderr) == (3, True)
    cluster.wait_healthy("notes")
    assert (example.tasks(), example.release()) == (before, "2")
    hooks = ["succeeded", "succeeded", "failed"]
    assert example.migrations() == (hooks, 2)

    # This one migrates, and then its tasks crash.
    assert example.apply(4, ("(text)", "(no_such_column)")).returncode == 3
    covey("rollout", "status", "notes", check=False)
    cluster.wait_healthy("notes")
    assert example.release() == "2"
    hooks.append("succeeded")
    assert example.migrations() == (hooks, 3)

    covey("rollout", "undo", "notes")
    assert example.release() == "1"
    assert example.migrations() == (hooks, 3)

    # From here on, only the new secret opens the database.
    covey("secret", "set", "app-password", input="newer")
    example.query("ALTER ROLE postgres PASSWORD 'newer'")
    renamed = example.apply(5, ("db-password", "app-password"))
    assert renamed.returncode == 0, renamed.stdout + renamed.stderr
    assert example.migrations() == ([*hooks, "succeeded"], 4)
    assert list(example.tasks("db")) == [db["metadata"]["name"]]
    assert covey("status").returncode == 0
