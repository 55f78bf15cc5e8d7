from tests.support.cluster.workloads import spawn
