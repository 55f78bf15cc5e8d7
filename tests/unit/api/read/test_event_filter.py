from dataclasses import replace

from covey.api.routes.events import EventQuery
from covey.bus.feed.reader import Record
from covey.schemas import Config
from covey.schemas.objects.kind_info import Access
from covey.schemas.objects.kinds import RESOURCES
from covey.schemas.objects.token import Grant, Role


def test_events_go_only_to_those_who_may_read_their_kind(monkeypatch):
    monkeypatch.setitem(RESOURCES, Config, replace(RESOURCES[Config], read=Access.ADMIN))
    records = [
        Record(1, "", f"covey.{kind}.created", "shop", "a", None, b"")
        for kind in ("config", "secret")
    ]
    for role, expected in ((Role.ADMIN, [True, True]), (Role.VIEWER, [False, True])):
        assert list(map(EventQuery().filter_for(Grant(role=role)), records)) == expected
