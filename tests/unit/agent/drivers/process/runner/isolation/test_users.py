"""Who a process runs as."""

import grp
import os
import pwd

import pytest

from covey.agent.drivers.process.runner.isolation.users import SetupError, find_account, must_switch


def test_a_user_has_its_other_groups(monkeypatch):
    account = pwd.getpwnam("nobody")
    monkeypatch.setattr(os, "getgrouplist", lambda name, gid: [gid, 77] * (name == "nobody"))
    assert find_account(str(account.pw_uid)).groups == (account.pw_gid, 77)
    assert find_account(f"nobody:{grp.getgrgid(0).gr_name}").groups == (0, 77)


def test_an_agent_that_is_not_root_runs_only_as_itself(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 4321)
    monkeypatch.setattr(os, "getegid", lambda: 4321)
    assert not must_switch(find_account("4321"))
    with pytest.raises(SetupError, match="the agent is not root"):
        must_switch(find_account("nobody"))
