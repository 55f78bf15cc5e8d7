"""Who a program runs as."""

import grp
import os
import pwd
from typing import NamedTuple

_LARGEST_ID = 2**32 - 2


class SetupError(ValueError):
    """A process cannot be set up. The runner cannot import `Unstartable`, which this becomes."""


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    groups: tuple[int, ...]
    home: str | None


def find_account(wanted: str) -> Account:
    """Resolve `USER[:GROUP]`. A number needs no account, and is then its own group."""
    name, _, group = wanted.partition(":")
    uid = _number(name)
    try:
        account = pwd.getpwnam(name) if uid is None else pwd.getpwuid(uid)
    except KeyError:
        if uid is None:
            raise _unknown("user", name) from None
        return Account(name, uid, _group(group) if group else uid, (), None)
    gid = _group(group) if group else account.pw_gid
    groups = tuple(os.getgrouplist(account.pw_name, gid))
    return Account(account.pw_name, account.pw_uid, gid, groups, account.pw_dir)


def must_switch(user: Account) -> bool:
    """Whether the process must change to this user. Raises if it must and cannot."""
    if os.geteuid() == 0:
        return True
    if (user.uid, user.gid) == (os.geteuid(), os.getegid()):
        return False
    raise SetupError(
        f"cannot run as user {user.name}: the agent is not root; run it as root, or remove `user`"
    )


def _group(name: str) -> int:
    number = _number(name)
    try:
        return grp.getgrnam(name).gr_gid if number is None else number
    except KeyError:
        raise _unknown("group", name) from None


def _number(name: str) -> int | None:
    return int(name) if name.isascii() and name.isdigit() and int(name) <= _LARGEST_ID else None


def _unknown(kind: str, name: str) -> SetupError:
    return SetupError(f'this node has no {kind} "{name}"; create it there, or give a number')
