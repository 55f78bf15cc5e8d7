from tests.support.cli.command import covey, offline
from tests.support.cluster.dev import cluster, new_cluster, shared_cluster, start_cluster
from tests.support.cluster.workloads import spawn
from tests.support.docker.engine import busybox_image, docker_socket, no_networks_are_left
from tests.support.docker.images import images
from tests.support.docker.registry import registry
from tests.support.servers.local import nats_server, redis_client, redis_server
