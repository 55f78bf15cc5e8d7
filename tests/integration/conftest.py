from tests.support.docker.engine import busybox_image, docker_socket, no_networks_are_left
from tests.support.docker.registry import registry
from tests.support.servers.local import nats_server, redis_client, redis_server
