"""What the reader says of jobs' fields that are written as other schedulers have them."""

import pytest

from covey.schemas.manifest.problems import Problem
from covey.schemas.manifest.reader.documents import read_manifests
from tests.support.manifests import manifest, problem


def job(spec="", task=""):
    return manifest(spec, task).replace("Service", "Job")


@pytest.mark.parametrize(
    ("text", "line", "advice"),
    [
        (job('schedule: "30 2 * * *"'), 5, 'write {cron: "30 2 * * *"}'),
        (job("schedule:\n    cron: * * * * *"), 6, "put quotes around a schedule"),
        (job("schedule:\n    cron: */5 * * * *"), 6, "put quotes around a schedule"),
        (job("schedule: {cron: @daily}"), 5, "put quotes around a schedule"),
        (job("dependsOn: [db, cache]"), 5, "write {db: ready, cache: ready}"),
        (job("dependsOn: {db: {condition: healthy}}"), 5, "use started, ready or completed"),
        (job("replicas: 2"), 5, 'write "count: N"'),
        (job("restart: {condition: on-failure}"), 5, 'write "retries: N"'),
        (job("image: alpine"), 5, "it belongs at spec.task.image"),
        (job(task="timeout: 5m"), 8, "it belongs at spec.timeout"),
        (job().replace("Job", "CronJob"), 2, 'write "kind: Job", with a spec.schedule'),
        (manifest('schedule: {cron: "@daily"}'), 5, 'only with "kind: Job"'),
        (manifest("update: {before: rake migrate}"), 5, 'write {command: "rake migrate"}'),
    ],
)
def test_the_message_says_what_to_write(text, line, advice):
    assert problem(text).startswith(f"web.yaml:{line}: ")
    assert advice in problem(text)


@pytest.mark.parametrize(
    ("document", "path", "place"),
    [
        (0, "spec.dependsOn.db", ("a.yaml", 6)),
        (1, "metadata.name", ("stdin", 3)),
        (2, "spec.task.env.A.B", ("stdin", 19)),
        (2, "spec.task.command[0]", ("stdin", 16)),
        (2, "spec.from", ("stdin", 13)),
        (None, "skipRegion", (None, None)),
        (3, "spec", (None, None)),
    ],
)
def test_a_problem_that_the_api_finds_gets_its_file_and_line(document, path, place):
    first = job("dependsOn:\n    db: ready")
    second = job().replace("web", "two")
    third = job(task="env:\n      A: 1\n      A.B: 2").replace("web", "three")
    read = read_manifests([("a.yaml", first.encode()), ("stdin", f"{second}---\n{third}".encode())])
    located = read.locate(Problem(path=path, message="is wrong", document=document))
    assert (located.file, located.line) == place
