"""Applying jobs and asking for runs, through the API."""

from random import Random

import pytest

from covey.bus.errors import ClaimTaken
from covey.client import Conflict, NotFound
from covey.controllers import Decision, Moment
from covey.controllers.domain.jobs import edits
from covey.schemas import Config, Job, Run, Service
from tests.support.controllers.jobs import job
from tests.support.objects import START, document

RUNS = "/v1/namespaces/default/{}/runs"


async def test_a_bad_dependency_names_its_manifest_and_nothing_is_stored(client, http):
    body = [document("db"), document(dependsOn={"bd": "ready"})]
    for route in ("plan", "apply"):
        answer = await http.post(f"/v1/{route}", json=body)
        (problem,) = answer.json()["error"]["problems"]
        assert (answer.status_code, problem["document"]) == (422, 1)
        assert problem["path"] == "spec.dependsOn.bd"
    assert await client.list(Service) == []


async def test_a_plan_says_what_the_apply_then_does(client):
    hooked = document(dependsOn={"seed": "completed"}, update={"before": {"command": ["migrate"]}})
    nightly = job("nightly", schedule={"cron": "30 2 * * *", "timeZone": "Asia/Tokyo"})
    manifests = [hooked, job(count=3), nightly]
    web, seed, scheduled = await client.plan(manifests)
    assert (web.hook, web.awaits) == (("migrate",), ("seed",))
    assert (seed.starts_run, seed.tasks.start, seed.unfit[0].tasks) == (True, 3, 3)
    assert [f"{at:%H:%M%z}" for at in scheduled.firings] == ["02:30+0900"] * 3
    assert await client.list(Job) == []
    applied = await client.apply(manifests)
    assert [(each.name, bool(each.run)) for each in applied] == [
        ("web", False),
        ("seed", True),
        ("nightly", False),
    ]
    assert not any(plan.changes_anything for plan in await client.plan(manifests))
    assert (await client.apply(manifests))[1].run == applied[1].run


async def test_two_apis_cannot_give_one_name_to_a_job_and_a_service(client, controllers):
    view, decision = await controllers.view(), Decision()
    edits.apply(view, job("web", trigger="manual"), decision, Moment(START, Random(0)))
    commit = controllers.cache.prepare("api", decision.changes)
    await client.apply([document()])
    with pytest.raises(ClaimTaken):
        await controllers.cache.commit(commit)
    await client.delete(Service, "web")
    await client.apply([job("web")])


async def test_a_job_needs_its_configs_and_keeps_them_from_deletion(client):
    user = job(task={"command": ["work"], "configs": [{"name": "app", "env": "APP"}]})
    with pytest.raises(Conflict, match="seed uses config app, which does not exist"):
        await client.apply([user])
    await client.set_config("app", "1")
    await client.apply([user])
    await client.set_config("app", "2")
    assert len(await client.list(Run)) == 1
    with pytest.raises(Conflict, match="is in use by seed"):
        await client.delete(Config, "app")


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({}, "is required, since web is a service"),
        ({"command": [""]}, "command"),
        ({"command": "ls -l"}, "command: must be a list"),
        ({"command": ["a\0"]}, "NUL"),
        ({"command": ["a"], "env": {"A=B": ""}}, "not a valid variable name"),
        ({"command": ["a"], "env": {"": ""}}, "not a valid variable name"),
        ({"command": ["a"], "env": {"COVEY_SLOT": "2"}}, "reserved"),
        ({"command": ["a"], "image": "Not An Image"}, "image"),
        ({"command": ["a" * 200_000]}, "larger than"),
        ({"comand": ["a"]}, "comand"),
    ],
)
async def test_a_bad_request_for_a_run_is_refused(client, http, body, complaint):
    await client.apply([document()])
    answer = await http.post(RUNS.format("services/web"), json=body)
    assert answer.status_code == 422
    assert complaint in answer.text
    assert await client.list(Run) == []


async def test_a_name_of_the_wrong_kind_is_explained(client):
    await client.apply([job(trigger="manual")])
    with pytest.raises(NotFound, match="; seed has no runs"):
        await client.cancel_run("seed")
    run = (await client.run(Job, "seed")).metadata.name
    with pytest.raises(NotFound, match=f"; the newest runs of seed: {run} "):
        await client.get(Run, "seed")
    with pytest.raises(NotFound, match=f"; {run} is a run of seed"):
        await client.run(Job, run)
    with pytest.raises(NotFound, match="; there is one in namespace default"):
        await client.cancel_run(run, namespace="shop")


async def test_only_a_run_of_the_jobs_own_command_is_its_work(client):
    await client.apply([job(count=3, trigger="manual")])
    own = (await client.run(Job, "seed", env={"DAY": "1"})).spec
    other = (await client.run(Job, "seed", ["look"])).spec
    assert (own.trigger, own.template.count, own.template.task.env) == ("manual", 3, {"DAY": "1"})
    assert (other.trigger, other.template.count) == ("one-off", 1)
    with pytest.raises(Conflict, match="has no schedule"):
        await client.pause_job("seed")
