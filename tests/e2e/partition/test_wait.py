"""`wait`: a cut-off node has until `after` to come back."""

import time

from tests.support.partition.cluster import HOME, started

_SHORT_WAIT = 7


def test_a_node_keeps_the_tasks_that_it_is_in_time_for_and_loses_the_rest(remote, cluster, deploy):
    patient, hasty = (
        deploy(cluster, name, on=remote.name, disconnect={"policy": "wait", "after": after})
        for name, after in (("patient", "1h"), ("hasty", f"{_SHORT_WAIT}s"))
    )
    kept, _ = started(patient, hasty)

    cut_at = time.monotonic()
    remote.link.cut()
    patient.allow(HOME)
    hasty.allow(HOME)
    patient.wait_status(health="down", running=0, ready=0, lost=1, contested=0)
    replacement = hasty.wait_running(on=HOME)
    assert replacement.first > cut_at + _SHORT_WAIT
    hasty.wait_status(ready=1, contested=1)
    assert [copy.pid for copy in patient.copies()] == [kept.pid]

    remote.link.mend()
    patient.wait_status(health="healthy", running=1, ready=1, lost=0)
    hasty.wait_gone(on=remote.name)
    hasty.wait_status(health="healthy", ready=1, contested=0)
    assert hasty.wait_running().pid == replacement.pid
    assert patient.wait_running().pid == kept.pid
    [task] = patient.tasks()
    assert (task["spec"]["desired"], task["status"]["ready"]) == ("running", True)
