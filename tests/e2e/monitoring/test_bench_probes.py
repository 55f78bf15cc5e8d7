"""The benchmark reports some counts of zero, which mean something only if they can rise."""

from bench.clusters import await_running, last_commit
from tests.support.cluster.workloads import SLEEP


def test_the_count_of_commits_rises_with_writes(cluster):
    before = last_commit(cluster)
    cluster.apply("web", task=SLEEP)
    await_running(cluster, "web", 1)
    assert last_commit(cluster) > before
