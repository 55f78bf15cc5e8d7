"""Applying, planning, pruning and deleting stacks, through the API."""

import asyncio
import base64

import pytest

from covey.api.main import run_api
from covey.bus.crypto.keyring import new_key
from covey.client import Client, Conflict, Forbidden, Invalid, NotFound
from covey.common.background import cancel
from covey.schemas import Config, Job, Run, Secret, Service, Stack
from covey.schemas.base import to_json
from covey.schemas.objects.secrets import MAX_VALUE_BYTES
from tests.support.api.server import TOKEN
from tests.support.backup.store import restore
from tests.support.controllers.jobs import job
from tests.support.objects import document
from tests.support.servers.local import redis_in


@pytest.fixture
def settings(settings):
    return settings.model_copy(update={"secrets_key": new_key()})


def content(kind, name, text="value", **spec):
    spec = spec or {"text": text}
    return {"apiVersion": "covey/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def service(name="web", **task):
    return document(name, task={"command": ["serve"]} | task)


LOGIN = {"secrets": [{"name": "login", "env": "LOGIN"}]}
SCRIPT = {"configs": [{"name": "script", "file": "script"}]}
PORT = {"ports": {"http": {"publish": 80}}}
DATA = {"volumes": [{"name": "data", "path": "data", "shared": True}]}


def shop(login="hunter2", script="v1"):
    return [
        service(**LOGIN),
        service("worker"),
        job("migrate", task={"command": ["sh", "script"]} | SCRIPT),
        content("Secret", "login", login),
        content("Config", "script", script),
    ]


def names(members):
    return [each.name for each in members]


async def stored(client, kind):
    return sorted(each.metadata.name for each in await client.list(kind))


async def test_a_stack_is_one_commit_and_applying_it_again_writes_nothing(client, controllers):
    plan = await client.plan_stack("shop", shop())
    assert [each.outcome for each in plan.items] == ["created"] * 5
    assert await client.list(Stack) == []
    before = await controllers.position()
    await client.apply_stack("shop", shop())
    after = await controllers.position()
    assert after.sequence == before.sequence + 1
    assert await client.config_value("script") == b"v1"
    assert not (await client.plan_stack("shop", shop()[::-1], prune=True)).changes_anything
    again = await client.apply_stack("shop", shop()[::-1], prune=True)
    assert {each.outcome for each in again.items} == {"unchanged"}
    assert await controllers.position() == after


async def test_a_refused_apply_stores_no_value_and_prunes_nothing(client, controllers):
    await client.apply_stack("shop", shop())
    before = await controllers.position()
    broken = [*shop("other")[2:], service("api", secrets=[{"name": "absent", "env": "A"}])]
    with pytest.raises(Conflict, match="secret absent"):
        await client.apply_stack("shop", broken, prune=True)
    assert await controllers.position() == before
    assert await stored(client, Service) == ["web", "worker"]
    assert not (await client.plan_stack("shop", shop())).changes_anything


async def test_a_new_value_rolls_its_users_and_runs_its_jobs_and_nothing_else(client):
    await client.apply_stack("shop", shop())
    await client.apply([service("outsider", **LOGIN)])
    plan = await client.plan_stack("shop", shop(login="swordfish"))
    assert [each.name for each in plan.items if each.changes_anything] == ["web", "login"]
    assert plan.items[3].redeploys == ("outsider",)
    assert "swordfish" not in repr(plan)
    done = await client.apply_stack("shop", shop(login="swordfish"))
    assert [each.version for each in done.items[:3]] == [2, 1, 1]
    assert (await client.plan_stack("shop", shop("swordfish", "v2"))).items[2].starts_run
    done = await client.apply_stack("shop", shop("swordfish", "v2"))
    assert [each.version for each in done.items[:3]] == [2, 1, 2]
    assert len(await client.list(Run)) == 2


async def test_a_member_that_left_is_named_until_it_is_pruned(client):
    await client.apply_stack("shop", shop())
    fewer = shop()[1:2]
    for ask in (client.plan_stack, client.apply_stack, client.apply_stack):
        assert sorted(names((await ask("shop", fewer)).stack.left)) == [
            "login", "migrate", "script", "web",
        ]  # fmt: skip
    assert len((await client.status()).unpruned[0].spec.left) == 4
    assert (await client.status("worker")).unpruned == ()
    assert len((await client.plan_stack("shop", fewer, prune=True)).stack.pruned) == 4
    assert await stored(client, Service) == ["web", "worker"]
    await client.apply_stack("shop", fewer, prune=True)
    assert [await stored(client, k) for k in (Service, Job, Secret, Config)] == [
        ["worker"],
        [],
        [],
        [],
    ]
    assert (await client.status()).unpruned == ()


async def test_what_is_kept_or_still_used_is_not_pruned(client):
    await client.apply_stack("shop", shop())
    await client.apply([service("outsider", **LOGIN)])
    done = await client.apply_stack("shop", shop()[1:2], prune=True, keep=["migrate"])
    assert (names(done.stack.pruned), names(done.stack.released)) == (["web"], ["login"])
    members = (await client.get(Stack, "shop")).spec.members
    assert sorted(names(members)) == ["migrate", "script", "worker"]


async def test_a_secret_that_is_now_set_by_hand_leaves_the_stack_and_stays(client):
    await client.apply_stack("shop", shop())
    done = await client.apply_stack("shop", [each for each in shop() if each != shop()[3]])
    assert (done.stack.left, names(done.stack.released)) == ((), ["login"])
    await client.delete(Stack, "shop")
    assert await stored(client, Secret) == ["login"]


async def test_a_namesake_of_a_deleted_member_is_not_the_stacks(client):
    await client.apply_stack("shop", [service(), service("worker")])
    await client.delete(Service, "web")
    await client.apply([service()])
    assert names((await client.get(Stack, "shop")).spec.members) == ["worker"]
    await client.apply_stack("shop", [service("worker")], prune=True)
    await client.delete(Stack, "shop")
    assert await stored(client, Service) == ["web"]


async def test_a_renamed_service_gets_the_port_only_with_prune(client):
    await client.apply_stack("shop", [service(**PORT)])
    with pytest.raises(Conflict, match=r"web publishes it.*Or add --prune.*service web"):
        await client.apply_stack("shop", [service("site", **PORT)])
    await client.apply_stack("shop", [service("site", **PORT)], prune=True)
    assert await stored(client, Service) == ["site"]


async def test_a_renamed_service_does_not_join_its_old_self_on_a_volume(client):
    await client.apply_stack("shop", [service("db", **DATA)])
    with pytest.raises(Conflict, match="would write to the volume data while db"):
        await client.apply_stack("shop", [service("database", **DATA)])
    await client.apply_stack("shop", [service("database", **DATA)], prune=True)
    assert await stored(client, Service) == ["database"]


async def test_a_service_can_become_a_job_with_prune(client):
    await client.apply_stack("shop", [service("seed")])
    with pytest.raises(Invalid, match="Or add --prune"):
        await client.apply_stack("shop", [job("seed")])
    await client.apply_stack("shop", [job("seed")], prune=True)
    assert (await stored(client, Service), await stored(client, Job)) == ([], ["seed"])


async def test_another_stacks_object_needs_adopt(client):
    await client.apply_stack("shop", [service(), service("worker")])
    await client.apply([service("loose")])
    wanted = [service(), service("loose")]
    for ask in (client.plan_stack, client.apply_stack):
        with pytest.raises(Conflict, match=r"service web \(stack shop\).*--adopt"):
            await ask("blog", wanted)
    done = await client.apply_stack("blog", wanted, adopt=True)
    assert [(a.member.name, a.stack) for a in done.stack.adopted] == [
        ("loose", None),
        ("web", "shop"),
    ]
    assert names((await client.delete(Stack, "shop")).spec.members) == ["worker"]
    assert await stored(client, Service) == ["loose", "web"]


async def test_stacks_of_one_name_in_two_namespaces_are_apart(client):
    await client.apply_stack("shop", [document(namespace="staging")])
    await client.apply_stack("shop", [document("api", namespace="live")], prune=True)
    assert await stored(client, Service) == ["api", "web"]
    with pytest.raises(Invalid, match="a stack lies in one namespace"):
        await client.apply_stack("shop", [document(), document(namespace="live")])


async def test_deleting_a_stack_is_one_commit(client, controllers):
    await client.apply_stack("shop", shop(), choices={"bind:a=b": "host"})
    await client.apply_stack("shop", shop()[1:])
    assert (await client.get(Stack, "shop")).spec.choices == {"bind:a=b": "host"}
    before = await controllers.position()
    assert len((await client.delete(Stack, "shop")).spec.members) == 5
    assert (await controllers.position()).sequence == before.sequence + 1
    assert [await client.list(kind) for kind in (Service, Job, Secret, Config, Stack)] == [[]] * 5
    with pytest.raises(NotFound):
        await client.delete(Stack, "shop")


async def test_a_viewer_cannot_test_guesses_at_a_secret(client, bearer):
    await client.apply_stack("shop", shop())
    viewer = await bearer("eyes", "viewer")
    right, wrong = [(await viewer.plan(shop(guess)))[3] for guess in ("hunter2", "wrong")]
    assert right == wrong
    with pytest.raises(Forbidden):
        await viewer.delete(Stack, "shop")
    with pytest.raises(Forbidden):
        await (await bearer("other", "deployer", "blog")).apply_stack("shop", shop())


async def test_a_value_may_be_as_large_as_one_that_is_set(client):
    largest = b"\xff" * MAX_VALUE_BYTES
    await client.apply([content("Config", "big", base64=base64.b64encode(largest).decode())])
    assert await client.config_value("big") == largest


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"file": "/etc/passwd"}, "only the command line reads files"),
        ({"base64": "hunter2!"}, "its base64 is not valid"),
        ({"text": " \n"}, "allowEmpty: true"),
        ({"text": "hunter2" * MAX_VALUE_BYTES}, "at most 500Ki"),
        ({"text": "hunter2", "file": "a"}, "exactly one of"),
        ("hunter2", "must be a mapping"),
    ],
    ids=range(6),
)
async def test_a_bad_value_is_refused_and_not_repeated(http, spec, message):
    answer = await http.post("/v1/apply", json=[content("Secret", "login") | {"spec": spec}])
    assert (answer.status_code, message in answer.text) == (422, True)
    assert "hunter2" not in answer.text


async def test_prune_needs_a_stack(http):
    answer = await http.post("/v1/apply?prune=true", json=[service()])
    assert (answer.status_code, "goes only with stack" in answer.text) == (422, True)


async def test_the_same_apply_twice_at_once_rolls_and_runs_once(client):
    for version, login in enumerate(("first", "second"), start=1):
        files = shop(login, script=login)
        both = await asyncio.gather(*(client.apply_stack("shop", files) for _ in range(2)))
        assert {done.items[index].version for done in both for index in (0, 2)} == {version}
        assert len(await client.list(Run)) == version


async def test_a_restored_stack_has_its_members_and_values(client, settings, tmp_path, free_port):
    await client.apply_stack("shop", shop(), choices={"bind:site": "copy"})
    await client.apply_stack("shop", shop()[1:])
    (tmp_path / "backup").write_bytes(to_json(await client.backup()))
    with redis_in(tmp_path, free_port()) as redis:
        assert restore(redis.url, tmp_path / "backup").returncode == 0
        own = {"redis_url": redis.url, "listen": f"127.0.0.1:{free_port()}"}
        serving = asyncio.create_task(run_api(settings.model_copy(update=own)))
        await asyncio.sleep(0)
        async with Client(f"http://{own['listen']}", TOKEN, timeout=90) as after:
            assert (await after.get(Stack, "shop")).spec == (await client.get(Stack, "shop")).spec
            done = await after.apply_stack("shop", shop()[1:], prune=True)
        await cancel(serving)
    assert {each.outcome for each in done.items} == {"unchanged"}
    assert names(done.stack.pruned) == ["web"]
