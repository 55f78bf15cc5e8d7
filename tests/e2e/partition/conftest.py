from tests.support.partition.cluster import (
    can_partition,
    deploy,
    join_remotes,
    remote,
    shared_cluster,
)
