"""Fixtures for real servers and clusters."""

import os
import signal
from contextlib import ExitStack, closing

import pytest

from covey.cli.dev.ports import Ports
from tests.support.cluster import LOGGED_CLUSTERS, Cluster, show_logs_on_failure
from tests.support.servers import nats_in, redis_in

pytest_plugins = ["tests.support.docker.engine", "tests.support.images", "tests.support.registry"]


def pytest_configure():
    # A shell's `&` ignores SIGINT, and children would inherit that: no test could send a Ctrl-C.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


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


@pytest.fixture
def new_cluster(request, tmp_path_factory):
    """Makes a `Cluster` of the test's own, not yet started, from `Cluster`'s options."""
    with ExitStack() as clusters:

        def make(**options):
            cluster = Cluster(tmp_path_factory.mktemp("cluster") / "dev", **options)
            show_logs_on_failure(request, cluster)
            return clusters.enter_context(closing(cluster))

        yield make


@pytest.fixture
def start_cluster(new_cluster):
    """Starts a cluster of the test's own, for a test that changes nodes or kills processes."""
    return lambda **options: new_cluster(**options).start()


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("shared") / "dev")) as cluster:
        yield cluster.start()


@pytest.fixture
def cluster(request, shared_cluster):
    """This worker's compact cluster of three nodes. Its services are deleted after the test."""
    show_logs_on_failure(request, shared_cluster)
    yield shared_cluster
    shared_cluster.resume()
    shared_cluster.delete_services()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for cluster in item.stash.get(LOGGED_CLUSTERS, []):
            report.sections.append((f"logs of {cluster.directory}", cluster.log_tails()))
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
