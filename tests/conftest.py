"""Hooks for every test. Servers and clusters are fixtures only of the folders that may use them."""

import os
import signal

import pytest

from tests.support.cluster.dev import LOGGED_CLUSTERS
from tests.support.own_network import own_network_is_untouched
from tests.support.ports import free_port


def pytest_configure():
    # An agent of root's would join the mesh, and change this machine's firewall and routes.
    os.environ["COVEY_NETWORK"] = "engine"
    # A shell's `&` ignores SIGINT, and children would inherit that: no test could send a Ctrl-C.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for each in item.stash.get(LOGGED_CLUSTERS, []):
            report.sections.append((f"logs of {each.directory}", each.log_tails()))
    return _forbid_skip_in_ci(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip_in_ci((yield))


def _forbid_skip_in_ci(report):
    """CI installs everything, so a skip there means that a promise went untested."""
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"a test may not be skipped in CI: {report.longrepr[2]}"
    return report
