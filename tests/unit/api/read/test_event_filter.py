import json
from dataclasses import replace

from covey.api.routes.events import EventQuery
from covey.bus.feed.reader import FeedEvent, _parse_event
from covey.schemas import Config
from covey.schemas.objects.kind_info import Access
from covey.schemas.objects.kinds import RESOURCES
from covey.schemas.objects.token import Grant, Role


def test_events_go_only_to_those_who_may_read_their_kind(monkeypatch):
    monkeypatch.setitem(RESOURCES, Config, replace(RESOURCES[Config], read=Access.ADMIN))
    events = [
        FeedEvent(1, "", f"covey.{kind}.created", "shop", "a", None, b"")
        for kind in ("config", "secret")
    ]
    for role, expected in ((Role.ADMIN, [True, True]), (Role.VIEWER, [False, True])):
        assert list(map(EventQuery().filter_for(Grant(role=role)), events)) == expected


def test_a_services_events_leave_out_the_tasks_of_another_kinds_namesake():
    admits = EventQuery(service="web").filter_for(Grant(role=Role.ADMIN))
    for kind, expected in (("Service", True), ("Run", False)):
        metadata = {"name": "web-1", "owner": {"kind": kind, "name": "web"}}
        data = {"kind": "Task", "metadata": metadata, "spec": {"service": "web"}}
        event = {"sequence": "", "type": "covey.task.created", "data": data}
        assert admits(_parse_event(1, json.dumps(event).encode())) == expected
