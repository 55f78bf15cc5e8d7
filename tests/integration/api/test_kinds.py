"""What the API derives from a kind's description."""

from dataclasses import replace
from typing import Literal

import pytest

from covey.client import Conflict, Forbidden, Invalid, NotFound
from covey.schemas import ManifestMetadata, Metadata, Service
from covey.schemas.base import model
from covey.schemas.objects.kind_info import Access, Column, Resource, written_by_users
from tests.support.kinds import add_kind
from tests.support.objects import document


@model
class MemoSpec:
    text: str
    pages: int = 1


@model
class MemoManifest:
    api_version: Literal["covey/v1"] = "covey/v1"
    kind: Literal["Memo"] = "Memo"
    metadata: ManifestMetadata
    spec: MemoSpec


@model
class Memo:
    metadata: Metadata
    spec: MemoSpec


MEMOS = Resource(
    Memo,
    written_by_users(),
    plural="memos",
    write=Access.DEPLOY,
    manifest=MemoManifest,
    columns=(Column("TEXT", "spec.text"),),
)


def memo(text="one", **metadata):
    return MemoManifest(metadata=ManifestMetadata(name="web", **metadata), spec=MemoSpec(text=text))


@pytest.fixture(autouse=True)
def memos(request, monkeypatch):
    add_kind(monkeypatch, replace(MEMOS, **getattr(request, "param", {})))


async def test_several_kinds_land_in_one_commit_or_not_at_all(client, controllers):
    task = {"command": ["true"], "secrets": [{"name": "missing", "env": "KEY"}]}
    with pytest.raises(Conflict, match="missing"):
        await client.apply([memo(), document(task=task)])
    assert await client.list(Memo) == []
    applied = await client.apply([memo(), document()])
    assert [(each.kind, each.outcome) for each in applied] == [
        ("Memo", "created"),
        ("Service", "created"),
    ]
    stored = [await client.get(kind, "web") for kind in (Memo, Service)]
    assert {each.metadata.revision for each in stored} == {(await controllers.position()).sequence}


async def test_an_apply_writes_only_a_change_and_names_its_author(client, bearer, controllers):
    await client.apply([memo()])
    before = await controllers.position()
    assert (await client.apply([memo()]))[0].outcome == "unchanged"
    with pytest.raises(Conflict, match="is at generation 1"):
        await client.apply([memo("two")], if_generation=2)
    assert await controllers.position() == before
    deployer = await bearer("ci", "deployer", "default")
    [applied] = await deployer.apply([memo(labels={"a": "b"})], if_generation=1)
    metadata = (await client.get(Memo, "web")).metadata
    assert (applied.outcome, metadata.generation, metadata.changed_by) == ("updated", 2, "ci")
    assert (await deployer.delete(Memo, "web")).metadata.labels == {"a": "b"}
    with pytest.raises(NotFound, match='there is no memo "web"'):
        await client.get(Memo, "web")


async def test_a_plan_gives_each_kind_its_own_answer_in_order(client):
    first, second = await client.plan([memo(), document()])
    assert [(each.path, each.new) for each in first.changes] == [("spec.text", "one")]
    assert (first.kind, second.kind, second.tasks.start) == ("Memo", "Service", 1)
    await client.apply([memo()])
    _, plan = await client.plan([document(), memo("two", labels={"a": "b"})])
    assert [(each.path, each.old, each.new) for each in plan.changes] == [
        ("metadata.labels.a", None, "b"),
        ("spec.text", "one", "two"),
    ]
    assert not (await client.plan([memo()]))[0].changes_anything


async def test_only_another_kind_is_named_in_an_answer_and_none_passes_for_a_service(http, client):
    other = document() | {"kind": "Memo", "spec": {"text": "one"}}
    put = await http.put("/v1/namespaces/default/services/web", json=other)
    assert put.status_code == 422
    with pytest.raises(Invalid, match="service: unknown parameter"):
        await client.list(Memo, service="web")
    items = (await http.post("/v1/apply", json={"items": [other, document()]})).json()["items"]
    assert [each.get("kind") for each in items] == ["Memo", None]


@pytest.mark.parametrize("memos", [{"read": Access.ADMIN, "write": Access.ADMIN}], indirect=True)
async def test_a_kind_for_admins_is_closed_to_others_on_every_route(client, http, bearer):
    await client.apply([memo()])
    deployer = await bearer("ci", "deployer", "default")
    for attempt in (
        deployer.list(Memo),
        deployer.get(Memo, "web"),
        deployer.plan([memo("two")]),
        deployer.apply([memo("two")]),
        deployer.delete(Memo, "web"),
    ):
        with pytest.raises(Forbidden, match="without an admin's token"):
            await attempt
    shown = (await http.get("/v1/kinds", headers=deployer.headers)).json()["items"]
    *common, memos = (await http.get("/v1/kinds")).json()["items"]
    assert shown == common
    assert memos["columns"] == [
        {"heading": "TEXT", "path": "spec.text", "wide": False, "age": False}
    ]
