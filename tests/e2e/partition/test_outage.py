"""The price of `fence`, which the other policies do not pay."""

import signal

import pytest

from tests.support.partition.cluster import FENCE, HOME, started
from tests.support.waiting import eventually


@pytest.mark.parametrize("process", ["controllers", "redis"])
def test_an_outage_longer_than_the_lease_stops_only_fenced_tasks(cluster, deploy, process):
    fenced = deploy(cluster, "fenced", on=HOME, grace=1, disconnect=FENCE, restart={"attempts": 0})
    others = [
        deploy(cluster, "replaced", on=HOME),
        deploy(cluster, "awaited", on=HOME, disconnect={"policy": "wait", "after": "2s"}),
    ]
    stopped, *kept = started(fenced, *others)

    cluster.kill(process, signal.SIGSTOP)
    fenced.wait_gone(on=HOME)
    cluster.resume()
    eventually(lambda: cluster.http.get("/v1/status").is_success)

    # It has no restart attempts, so this also shows that being fenced spends none.
    fenced.wait_running(after=stopped)
    fenced.assert_one_at_a_time()
    assert [copy.pid for copy in started(fenced, *others)[1:]] == [copy.pid for copy in kept]
    assert [len(witness.tasks()) for witness in others] == [1, 1]
