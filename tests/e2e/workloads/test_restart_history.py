"""Restart budgets and history on a real cluster."""

from tests.support.cluster.workloads import in_state, shell
from tests.support.waiting import eventually


def test_a_new_version_has_a_full_budget_of_attempts(cluster):
    def failures_of(version):
        return [t for t in in_state(cluster, "web", "failed") if t["spec"]["version"] == version]

    for version in (1, 2):
        cluster.apply("web", task=shell(f"exit {version}"), restart={"delay": "0s", "attempts": 2})
        eventually(lambda v=version: any(task["spec"]["gaveUp"] for task in failures_of(v)))
        assert len(failures_of(version)) == 3


def test_history_and_directories_stay_bounded_through_thousands_of_failures(start_cluster):
    cluster = start_cluster(nodes=1)
    replicas, attempts = 40, 50
    restart = {"delay": "0s", "attempts": attempts}
    cluster.apply("web", replicas=replicas, task={"command": ["false"]}, restart=restart)
    eventually(lambda: f"{replicas} of {replicas} replicas ended" in reason(cluster), timeout=150)
    spent = [t["spec"]["restarts"]["attempts"] for t in cluster.tasks("web") if t["spec"]["gaveUp"]]
    assert spent == [attempts] * replicas
    kept = replicas * 5 + 1  # Also the task that failed the deployment.
    eventually(lambda: len(cluster.tasks("web")) == kept)
    directories = cluster.directory / "regions/local/nodes/node-1/tasks"
    eventually(lambda: len(list(directories.iterdir())) == kept)


def reason(cluster):
    return cluster.service("web")["status"]["reason"]
