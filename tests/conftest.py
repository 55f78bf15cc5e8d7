"""Fixtures for real servers and clusters."""

import os
from contextlib import closing

import pytest

from covey.cli.dev.ports import Ports
from tests.support.servers import nats_in, redis_in


@pytest.fixture
def free_port():
    """Each call gives a loopback TCP port that no other test or cluster gets during this test."""
    with closing(Ports()) as ports:
        yield ports.pick


@pytest.fixture
def redis_server(tmp_path_factory, free_port):
    with redis_in(tmp_path_factory.mktemp("redis"), free_port()) as server:
        yield server


@pytest.fixture
def nats_server(tmp_path_factory, free_port):
    with nats_in(tmp_path_factory.mktemp("nats"), free_port()) as server:
        yield server


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip_in_ci((yield))


def _forbid_skip_in_ci(report):
    """CI installs everything, so a skip there means that a promise went untested."""
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"a test may not be skipped in CI: {report.longrepr[2]}"
    return report
