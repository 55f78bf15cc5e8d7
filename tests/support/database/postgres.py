"""Debian's PostgreSQL, in an image laid out like the official one, and a client that writes."""

import os
import secrets
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.stand_ins import Root

DATA = "/var/lib/postgresql/data"

# Unlike the official script, it sets the password at every start, and notes how the last run ended.
_ENTRYPOINT = """#!/bin/sh
set -e
if [ "$(id -u)" = 0 ]; then
    export PASSWORD="$(cat "$POSTGRES_PASSWORD_FILE")"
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


@contextmanager
def image(repository):
    folder = programs()
    root = Root(
        *(f"ENV PATH={folder}:/usr/local/bin:/usr/bin", f"ENV PGDATA={DATA}", f"VOLUME {DATA}"),
        *('ENTRYPOINT ["docker-entrypoint.sh"]', 'CMD ["postgres"]', "EXPOSE 5432"),
        users={"postgres": (999, 999)},
    )
    for path in ("/var/lib/postgresql", DATA, "/var/run/postgresql"):
        root.directory(path, mode=0o700 if path == DATA else 0o1777, uid=999, gid=999)
    for name in ("postgres", "initdb", "pg_controldata", "pg_isready"):
        root.copy(folder / name)
    for name in ("plpgsql.so", "dict_snowball.so"):
        root.copy(folder.parent / "lib" / name)
    root.copy_packages(f"postgresql-{folder.parent.name}", under="/usr/share/postgresql")
    root.copy("/usr/share/zoneinfo/UTC")
    root.copy("/usr/bin/setpriv")
    root.write("/usr/local/bin/docker-entrypoint.sh", _ENTRYPOINT)
    name = f"{repository}:{secrets.token_hex(6)}"
    changes = [f"--change={each}" for each in root.instructions]
    _docker("import", *changes, "-", f"{name}-base", input=root.busybox().archive())
    try:
        dockerfile = f"FROM {name}-base\nSTOPSIGNAL SIGINT\n"  # An import cannot set this.
        _docker("build", "--force-rm", f"--tag={name}", "-", input=dockerfile.encode())
        yield name
    finally:
        subprocess.run(["docker", "rmi", "--force", name, f"{name}-base"], capture_output=True)


def _docker(*arguments, input):
    done = subprocess.run(["docker", *arguments], input=input, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


class Client:
    """It holds one connection open and inserts rows, and connects again when that is closed."""

    def __init__(self, port, password):
        self.port, self.password = port, password
        self.acknowledged = []
        self.connections = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def _psql(self, password=None):
        command = [programs() / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", "-U", "postgres"]
        command += ["-h", "127.0.0.1", "-p", str(self.port)]
        env = os.environ | {"PGPASSWORD": password or self.password, "PGCONNECT_TIMEOUT": "5"}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, env=env, text=True, **pipes)

    def query(self, statement, password=None):
        """The rows, or None if it was refused."""
        with self._psql(password) as psql:
            output, _ = psql.communicate(statement)
        return None if psql.returncode else output.splitlines()

    def __enter__(self):
        assert self.query("CREATE TABLE rows (id serial)") == []
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._thread.join()

    def _run(self):
        while not self._closing.wait(0.2):
            with suppress(BrokenPipeError), self._psql() as psql:
                self._insert(psql)

    def _insert(self, psql):
        connected = False
        while not self._closing.wait(0.05):
            print("INSERT INTO rows DEFAULT VALUES RETURNING id;", file=psql.stdin, flush=True)
            if not (row := psql.stdout.readline().strip()):
                return
            self.connections += not connected
            connected = True
            self.acknowledged.append(row)
