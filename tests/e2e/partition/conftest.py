from tests.support.partition.fixtures import (
    can_partition,
    deploy,
    join_remotes,
    remote,
    shared_cluster,
)

__all__ = ["can_partition", "deploy", "join_remotes", "remote", "shared_cluster"]
