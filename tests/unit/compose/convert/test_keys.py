import re

import pytest

from covey.compose.convert.keys import KEYS, Ignored, Mapped, Refused
from covey.compose.load.schema import PROJECT
from covey.compose.load.shapes import Fields, ListOf, MapOf
from tests.support.conversions import conversion, notices, one_service, refusal
from tests.support.paths import ROOT


def accounted(shape, key=""):
    """The keys that the loader accepts, each cut short where the account covers it."""
    if key in KEYS:
        return {key}
    match shape:
        case Fields():
            inner = (
                accounted(each, f"{key}.{name}".lstrip(".")) for name, each in shape.keys.items()
            )
            return set().union(*inner)
        case MapOf():
            return accounted(shape.item, f"{key}.*")
        case ListOf():
            return accounted(shape.item, key)
    return {key}


def test_the_account_has_exactly_the_keys_that_the_loader_accepts():
    assert accounted(PROJECT) == KEYS.keys()


def test_the_guide_lists_each_key_once_with_its_treatment():
    page = (ROOT / "docs/guides/coming-from-compose.md").read_text()
    listed = []
    for owner, keys, becomes in re.findall(r"(?m)^\| ([a-z]+) \| (`.*?) \| (.*) \|$", page):
        kind = {"Ignored": Ignored, "Refused": Refused}.get(becomes[:7], Mapped)
        for name in re.findall("`(.*?)`", keys.replace("NAME", "*")):
            if name.startswith("."):
                listed.append((listed[-1][0].rpartition(".")[0] + name, kind))
            else:
                listed.append((name if owner == "file" else f"{owner}s.*.{name}", kind))
    assert dict(listed) == {key: type(treatment) for key, treatment in KEYS.items()}
    assert len(listed) == len(KEYS)


@pytest.mark.parametrize(
    "keys",
    [
        "runtime: runsc",
        "ipc: host",
        "gpus: all",
        "pre_stop: [{command: x}]",
        "network_mode: none",
        "platform: windows/amd64",
        "restart: sometimes",
    ],
)
def test_what_would_go_wrong_if_ignored_is_refused(keys):
    assert refusal(one_service(keys)).startswith(f"services.web.{keys.partition(':')[0]}: ")


def test_keys_that_lose_nothing_get_no_notice():
    keys = "runtime: runc, ipc: private, attach: false, oom_kill_disable: false, x-mine: 1"
    assert notices(one_service(keys, "volumes: {unused: {driver: rexray}}")) == []


def test_one_notice_covers_every_service_that_has_the_key():
    text = "services: {a: &s {image: x, cpu_shares: 5}, b: *s, c: *s}"
    (notice,) = notices(text)
    assert notice.startswith("services.a.cpu_shares: ignored: ")
    assert notice.endswith("(also for b, c)")


def test_all_problems_come_at_once_in_the_order_of_their_lines():
    result = conversion("""
        services:
          web:
            image: app
            cap_add: [NET_ADMN]
            runtime: runsc
            mem_limit: lots
            build: .
          db:
            build: .
    """)
    assert [(each.line, each.path) for each in result.problems] == [
        (4, "services.web.cap_add"),
        (5, "services.web.runtime"),
        (6, "services.web.mem_limit"),
        (9, "services.db.build"),
    ]
