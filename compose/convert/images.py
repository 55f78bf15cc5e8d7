"""What is known of some common images, since a conversion cannot ask a registry."""

import re

from covey.compose.convert.context import image_name
from covey.compose.convert.setting import Setting

_SERVERS = """
    caddy cassandra clickhouse-server couchdb elasticsearch haproxy httpd influxdb kafka mariadb
    memcached mongo mysql nats nginx pgvector postgis postgres rabbitmq redis timescaledb traefik
    valkey zookeeper
""".split()  # noqa: SIM905
_POSTGRES = ("postgres", "postgis/postgis", "pgvector/pgvector", "timescale/timescaledb")
_DATA = {
    # The directory above that of the data, which has moved within it between versions.
    **dict.fromkeys(_POSTGRES, "/var/lib/postgresql"),
    "cassandra": "/var/lib/cassandra",
    "clickhouse/clickhouse-server": "/var/lib/clickhouse",
    "couchdb": "/opt/couchdb/data",
    "mariadb": "/var/lib/mysql",
    "mongo": "/data/db",
    "mysql": "/var/lib/mysql",
    "rabbitmq": "/var/lib/rabbitmq",
}
_TOOLS = ("dbmate", "flyway", "liquibase", "mc", "migrate", "true")


def runs_a_server(service: Setting) -> bool:
    """Whether its image is one that serves, and it is given no other program to run."""
    program = next(iter(service["entrypoint"] or service["command"]), Setting("-")).text
    image = image_name(service)
    serves = rf"-.*|(.*/)?(postgres|mysqld|{re.escape(image)}(d|-server)?)"
    return image in _SERVERS and re.fullmatch(serves, program) is not None


def runs_a_tool(service: Setting) -> bool:
    """Whether its image is one that does a piece of work and ends."""
    return image_name(service) in _TOOLS


def data_directory(service: Setting) -> str | None:
    """Where a database's image declares a VOLUME, which Compose keeps for the next container."""
    repository = re.split("[:@]", service["image"].text)[0]
    repository = repository.removeprefix("docker.io/").removeprefix("library/")
    return _DATA.get(repository) if runs_a_server(service) else None
