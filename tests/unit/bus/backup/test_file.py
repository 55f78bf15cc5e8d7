"""A backup file that cannot be read whole is refused."""

import json

import pytest

from covey.bus.backup.file import unpack
from covey.schemas.api.backup import BadBackup, parse_backup
from tests.support.backup.format_1 import BACKUP
from tests.support.backup.store import edited


def test_a_file_that_is_cut_short_or_has_one_wrong_byte_is_refused():
    text = BACKUP.read_bytes()
    for at in {*range(120), *range(0, len(text), 97), *range(len(text) - 8, len(text))}:
        for broken in (text[:at], text[:at] + bytes([text[at] ^ 1]) + text[at + 1 :]):
            with pytest.raises(BadBackup):
                parse_backup(broken)


@pytest.mark.parametrize(
    "old, new, problem",
    [
        (b'"storeFormat":1', b'"storeFormat":99', "a store of format 99.*upgrade Covey"),
        (b"Sweep", b"CronJob", "kind .CronJob.*upgrade Covey"),
        (b'"placement","status"]', b'"lodging","status"]', "part .lodging.*upgrade Covey"),
        (b'"desired":"running"', b'"desired":7', r"cannot be read, on line \d+"),
    ],
)
def test_what_this_build_cannot_read_is_refused_rather_than_dropped(old, new, problem):
    with pytest.raises(BadBackup, match=problem):
        unpack(edited(old, new))


def test_a_file_of_a_newer_format_says_so():
    with pytest.raises(BadBackup, match=r"has format 99.*upgrade Covey"):
        parse_backup(json.dumps({"coveyBackup": 99, "quite": "different"}).encode())
