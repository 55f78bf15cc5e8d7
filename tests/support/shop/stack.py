"""The shop as a stack, and what must hold of it both under `covey dev` and on the mesh."""

import re
from datetime import datetime

from tests.support.shop.customer import Customer
from tests.support.waiting import eventually

SERVICES = ("db", "proxy", "redis", "web", "worker")
_PORTS = {"staging": 8081, "production": 8082}


class Shop:
    def __init__(self, cluster, folder, stage, machine, host):
        """Its customer is on `machine`, and finds it at `host`."""
        self.cluster, self.folder, self.name = cluster, folder, f"shop-{stage}"
        self.env_file = folder / f"{stage}.env"
        self.customer = Customer(machine, host, _PORTS[stage])

    def covey(self, command, *flags, **options):
        files = ("-f", self.folder / "compose.yaml", "--env-file", self.env_file)
        return self.cluster.covey(command, *files, *flags, timeout=240, **options)

    def apply(self, *flags):
        return self.covey("apply", *flags).stdout

    def sh(self, service, script):
        command = ("exec", "-n", self.name, service, "--", "sh", "-c", script)
        return self.cluster.covey(*command, check=False)

    def listed(self, kinds):
        return self.cluster.get(f"/v1/{kinds}", namespace=self.name)["items"]

    def names(self, kinds):
        return sorted(each["metadata"]["name"] for each in self.listed(kinds))

    def running(self, service):
        return self.cluster.running(service, self.name)

    def nodes(self, service):
        return {task["placement"]["node"] for task in self.running(service)}

    def uids(self):
        return {name: {task["metadata"]["uid"] for task in self.running(name)} for name in SERVICES}

    def rolled_by_apply(self, migrations=0):
        """The services whose tasks an apply replaces. It must replace all of one's, or none."""
        before, runs = self.uids(), self.names("runs")
        self.apply()
        after = self.uids()
        rolled = {name for name in SERVICES if after[name] != before[name]}
        assert not any(after[name] & before[name] for name in rolled)
        assert len(set(self.names("runs")) - set(runs)) == migrations
        return rolled


def check_first_deployment(shop):
    assert shop.customer.buy("tea") == "Receipt 1: one tea\n"
    assert shop.customer.read() == "Welcome to the shop\nOrder 1: tea\n"
    assert shop.sh("redis", "redis-cli get last-order").stdout == "1\n"
    psql = "PGPASSWORD=$(cat /run/secrets/db-password) psql -h 127.0.0.1 -U postgres -Atc"
    assert shop.sh("db", f"{psql} 'SELECT item FROM orders'").stdout == "tea\n"
    assert len(shop.nodes("web")) == 3
    shop.customer.await_replicas(3)

    assert len(shop.listed("runs")) == 1
    _check_the_migration_came_first(shop)

    # The receipt came through this volume, which the proxy may only read.
    assert shop.nodes("proxy") == shop.nodes("worker")
    assert "Read-only" in shop.sh("proxy", "touch /srv/receipts/forged").stderr


def _check_the_migration_came_first(shop):
    runs = [run for run in shop.listed("runs") if run["metadata"]["name"].startswith("migrate-")]
    assert {run["status"]["state"] for run in runs} == {"succeeded"}
    migrated = max(datetime.fromisoformat(run["status"]["finishedAt"]) for run in runs)
    for task in (*shop.running("web"), *shop.running("worker")):
        assert migrated <= datetime.fromisoformat(task["status"]["startedAt"])


def check_the_nightly_job(shop):
    job = shop.cluster.get(f"/v1/namespaces/{shop.name}/jobs/report")
    assert job["spec"]["schedule"]["cron"] == "30 2 * * *"
    assert shop.cluster.covey("run", "-n", shop.name, "report").stdout == "tea: 1\n"


def check_only_the_back_network_reaches_the_database(shop):
    look_up = """python -c 'import socket; print(socket.gethostbyname("db"))'"""
    named = "db", shop.sh("web", look_up).stdout.strip()
    for host in (*named, *shop.sh("db", "hostname -i").stdout.split()):
        connect = f"nc -w 2 {host} 5432 -e true"
        assert host not in named or shop.sh("web", connect).returncode == 0
        refused = shop.sh("proxy", connect)
        assert refused.returncode == 1 and refused.stderr.startswith("nc: "), refused


def check_staging_is_apart(staging, production):
    before = production.uids()
    staging.apply()
    assert staging.customer.buy("cake") == "Receipt 1: one cake\n"
    assert staging.customer.read() == "This is staging: no order is real\nOrder 1: cake\n"
    assert len(staging.running("web")) == 1
    assert "cake" not in production.customer.read()
    assert production.uids() == before

    passwords = [
        each.sh("web", "cat /run/secrets/db-password").stdout for each in (staging, production)
    ]
    files = [staging.folder / f"{name}-password.txt" for name in ("sample", "production")]
    assert passwords == [file.read_text() for file in files]


def check_an_unchanged_apply_writes_nothing(shop):
    def revisions():
        kinds = ("stacks", "services", "jobs", "runs", "tasks", "deployments", "secrets", "configs")
        return {
            (kind, each["metadata"]["name"]): each["metadata"]["revision"]
            for kind in kinds
            for each in shop.listed(kind)
        }

    before = revisions()
    shop.env_file.write_text("\n".join(reversed(shop.env_file.read_text().splitlines())) + "\n")
    shop.covey("plan")  # It would exit 3 if there were a change.
    shop.apply()
    assert revisions() == before


def check_an_edit_rolls_only_what_it_touches(shop):
    config = shop.folder / "nginx.conf"
    config.write_text(config.read_text().replace('"ok', '"edited'))
    assert shop.rolled_by_apply() == {"proxy"}
    eventually(lambda: shop.customer.read("/healthz") == "edited\n")

    shop.env_file.write_text(shop.env_file.read_text() + "GREETING=Howdy\n")
    assert shop.rolled_by_apply() == {"web"}
    assert shop.customer.read().startswith("Howdy\n")


def check_new_code_is_migrated_for_first(shop):
    code = shop.folder / "app/migrate.py"
    code.write_text(code.read_text() + 'sql("ALTER TABLE orders ADD IF NOT EXISTS note text")\n')
    assert shop.rolled_by_apply(migrations=1) == {"web", "worker"}
    _check_the_migration_came_first(shop)


def check_pruning_keeps_the_data(shop):
    """Drops the database, and both users of the receipts' volume."""
    file, dropped = shop.folder / "compose.yaml", ("db", "proxy", "worker")
    whole, before, volumes = file.read_text(), shop.uids(), shop.names("volumes")
    text = re.sub(rf"(?ms)^  ({'|'.join(dropped)}):$.*?\n\n", "", whole)
    file.write_text(text.replace("    depends_on:\n      db: {condition: service_healthy}\n", ""))

    status = ("status", "-n", shop.name)
    for said in (shop.covey("plan", check=False), shop.covey("apply"), shop.cluster.covey(*status)):
        notes = [line for line in (said.stdout + said.stderr).splitlines() if "--prune" in line]
        assert all(name in "".join(notes) for name in dropped), said
    # Until then they work as before, with no less access and no more.
    assert shop.customer.buy("cake") == "Receipt 2: one cake\n"
    check_only_the_back_network_reaches_the_database(shop)
    assert shop.uids() == before

    shop.apply("--prune")
    eventually(lambda: shop.names("services") == ["redis", "web"])
    assert shop.uids() == before | {name: set() for name in dropped}
    assert shop.names("volumes") == volumes

    file.write_text(whole)
    shop.apply()
    eventually(lambda: shop.customer.read("/receipts/1.txt") == "Receipt 1: one tea\n")
    assert shop.customer.buy("coffee") == "Receipt 3: one coffee\n"
    assert shop.customer.read().endswith("\nOrder 3: coffee\nOrder 2: cake\nOrder 1: tea\n")
