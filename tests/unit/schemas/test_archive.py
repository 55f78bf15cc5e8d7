"""The value that a directory becomes, and values that only claim to be one."""

import bz2
import hashlib
import io
import random
import tarfile

import pytest

from covey.schemas.archive import MAX_ENTRIES, MAX_UNPACKED_BYTES, BadArchive, Entry, pack, unpack

TREE = [
    Entry("bin"),
    Entry("bin/run", b"#!/bin/sh\n", executable=True),
    Entry("empty"),
    Entry("n" * 200, b""),
    Entry("é \udcff\n", bytes(range(256))),
]


def member(name, **fields):
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info.tobuf(tarfile.GNU_FORMAT)


def archive(*members):
    return bz2.compress(b"".join(members) + bytes(1024))


def test_the_bytes_never_change_since_a_change_would_replace_users_tasks():
    assert hashlib.sha256(pack(TREE)).hexdigest()[:16] == "d3799c7a62336209"
    assert pack([*reversed(TREE[2:]), *TREE[:2]]) == pack(TREE)


def test_it_is_an_ordinary_tar_and_comes_back_as_it_was():
    with tarfile.open(fileobj=io.BytesIO(pack(TREE)), encoding="utf-8") as tar:
        assert tar.getnames() == [entry.path for entry in TREE]
    assert unpack(pack(TREE)) == TREE
    assert unpack(pack([])) == []


def test_whatever_can_be_packed_can_be_unpacked():
    top = "d" * 255
    content = bytes(MAX_UNPACKED_BYTES // (MAX_ENTRIES - 1))
    entries = [Entry(top), *(Entry(f"{top}/{n:0255}", content) for n in range(MAX_ENTRIES - 1))]
    assert unpack(pack(entries)) == entries


@pytest.mark.parametrize(
    ("members", "problem"),
    [
        ([member("../up")], "in none of its directories"),
        ([member("/top")], "in none of its directories"),
        ([member("..", type=tarfile.DIRTYPE)], "in none of its directories"),
        ([member("a"), member("a/b")], "in none of its directories"),
        ([member("a" * 101 + "\0b")], "in none of its directories"),
        ([member("a"), member("a", type=tarfile.DIRTYPE)], "twice"),
        ([member("a", type=tarfile.SYMTYPE, linkname="b")], "neither a file"),
        ([member("a", type=tarfile.LNKTYPE, linkname="b")], "neither a file"),
        ([member("a", type=tarfile.CHRTYPE)], "neither a file"),
        ([member("a", type=tarfile.GNUTYPE_SPARSE)], "neither a file"),
        ([member("a", type=tarfile.XHDTYPE)], "neither a file"),
        ([member("a" * 256)], "name of more than 255"),
        ([member("a/" * 300)], "path of more than 512"),
        ([member("a", size=-512)], "more than 8Mi"),
        ([member("a", size=5000)], "not a packed directory"),
        ([member(str(n)) for n in range(MAX_ENTRIES + 1)], "more than 1,000 files"),
        ([bytes(2 * MAX_UNPACKED_BYTES)], "more than 8Mi"),
    ],
)
def test_an_archive_with_anything_but_plain_files_is_refused(members, problem):
    with pytest.raises(BadArchive, match=problem):
        unpack(archive(*members))


@pytest.mark.parametrize("value", [b"", b"password", pack(TREE)[:-9], pack(TREE) + b"more"])
def test_other_values_are_refused_without_being_quoted(value):
    with pytest.raises(BadArchive, match=r"^is not a packed directory$"):
        unpack(value)


def test_a_damaged_archive_raises_nothing_else():
    chance, tar, refused = random.Random(1), bz2.decompress(pack(TREE)), 0
    for _ in range(200):
        damaged = bytearray(tar)
        damaged[chance.randrange(len(tar))] = chance.randrange(256)
        try:
            unpack(bz2.compress(damaged[: chance.choice([None, chance.randrange(len(tar))])]))
        except BadArchive:
            refused += 1
    assert 0 < refused < 200
