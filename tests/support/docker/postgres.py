"""Debian's PostgreSQL and psql, in an image laid out like the official one.

It needs POSTGRES_PASSWORD or POSTGRES_PASSWORD_FILE.
"""

import secrets
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.docker.stand_ins import Root

DATA = "/var/lib/postgresql/data"

# Unlike the official script, it sets the password at every start, and notes how the last run ended.
_ENTRYPOINT = """#!/bin/sh
set -e
if [ "$(id -u)" = 0 ]; then
    export PASSWORD="${POSTGRES_PASSWORD:-$(cat "$POSTGRES_PASSWORD_FILE")}"
    chown -R postgres "$PGDATA"
    chmod 700 "$PGDATA"
    exec /usr/bin/setpriv --reuid postgres --regid postgres --clear-groups "$0" "$@"
fi
if [ ! -s "$PGDATA/PG_VERSION" ]; then
    initdb --no-sync --auth=trust
    echo "host all all all scram-sha-256" >"$PGDATA/pg_hba.conf"
    echo "listen_addresses = '*'" >>"$PGDATA/postgresql.conf"
fi
pg_controldata | sed -n 's/^Database cluster state: *//p' >>"$PGDATA/starts"
echo "ALTER ROLE postgres PASSWORD '$PASSWORD'" | postgres --single >/dev/null
exec "$@"
"""


def programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    if not found:
        pytest.skip("needs PostgreSQL: apt-get install postgresql")
    return found[-1].parent


def postgres_root():
    folder = programs()
    root = Root(
        *(f"ENV PATH={folder}:/usr/local/bin:/usr/bin", f"ENV PGDATA={DATA}", f"VOLUME {DATA}"),
        *('ENTRYPOINT ["docker-entrypoint.sh"]', 'CMD ["postgres"]', "EXPOSE 5432"),
        users={"postgres": (999, 999)},
    )
    for path in ("/var/lib/postgresql", DATA, "/var/run/postgresql"):
        root.directory(path, mode=0o700 if path == DATA else 0o1777, uid=999, gid=999)
    for name in ("postgres", "initdb", "pg_controldata", "pg_isready", "psql"):
        root.copy(folder / name)
    for name in ("plpgsql.so", "dict_snowball.so"):
        root.copy(folder.parent / "lib" / name)
    root.copy_packages(f"postgresql-{folder.parent.name}", under="/usr/share/postgresql")
    root.copy("/usr/share/zoneinfo/UTC")
    root.copy("/usr/bin/setpriv")
    root.write("/usr/local/bin/docker-entrypoint.sh", _ENTRYPOINT)
    return root.busybox()


@contextmanager
def postgres_image(repository="localhost/covey-test-postgres"):
    """Its name in the machine's own Engine."""
    root, name = postgres_root(), f"{repository}:{secrets.token_hex(6)}"
    changes = [f"--change={each}" for each in root.instructions]
    _docker("import", *changes, "-", f"{name}-base", input=root.archive())
    try:
        dockerfile = f"FROM {name}-base\nSTOPSIGNAL SIGINT\n"  # An import cannot set this.
        _docker("build", "--force-rm", f"--tag={name}", "-", input=dockerfile.encode())
        yield name
    finally:
        subprocess.run(["docker", "rmi", "--force", name, f"{name}-base"], capture_output=True)


def _docker(*arguments, input):
    done = subprocess.run(["docker", *arguments], input=input, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
