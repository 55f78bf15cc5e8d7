from tests.support.cluster.workloads import client, program
