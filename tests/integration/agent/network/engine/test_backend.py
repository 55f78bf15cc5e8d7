"""Agents that share a real Docker Engine, each with its own back end."""

import asyncio
import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from covey.agent.network.base import Attachment, HostPort
from covey.agent.network.engine import containers
from covey.agent.network.engine.backend import EngineBackend
from covey.agent.network.engine.files import EngineFiles
from covey.agent.network.mesh import programs
from covey.agent.network.table import Changed, Table
from covey.common.background import cancel
from covey.schemas import CoveyError
from covey.schemas.network import Member, ServiceRecord, TableChange, member_key
from covey.schemas.objects.network import Backend
from tests.support.docker.engine import engine_client, networks, remove_networks
from tests.support.docker.private_engine import own_engine
from tests.support.waiting import until

HERE = "127.0.0.1"
SERVE = "hostname > /tmp/index.html; exec httpd -f -h /tmp"


class Agents:
    """They do for their back ends what the manager and the Docker driver do."""

    def __init__(self, directory, socket, image=None):
        self.directory, self.socket, self.image = directory, socket, image
        self.table, self.cluster = Table(), secrets.token_hex(8)
        self.backends, self.tasks, self.jobs, self.containers = {}, {}, {}, {}
        # Engine 20.10 can miscount containers that start at once, and then keeps their network.
        self.starting = asyncio.Lock()

    async def start(self, *nodes):
        for node in nodes:
            (self.directory / node).mkdir(exist_ok=True)
            backend = self.backends[node] = EngineBackend(
                self.directory / node,
                node=node,
                address=HERE,
                cluster=self.cluster,
                socket=lambda: self.socket,
            )
            await backend.open(lambda: None)
            self.jobs[node] = asyncio.create_task(backend.run())
            await backend.apply(self.table, self.tasks.setdefault(node, {}), None)

    async def stop(self, node):
        await cancel(self.jobs.pop(node))

    async def change(self, **entries):
        self.table.apply(TableChange(**entries), changed := Changed())
        applied = (self.backends[n].apply(self.table, self.tasks[n], changed) for n in self.jobs)
        await asyncio.gather(*applied)

    async def allow(self, key, *entries, **fields):
        await self.change(services={key: ServiceRecord(allow_from=entries, **fields)})

    async def attach(self, node, key, slot=1, **fields):
        namespace, service = key.split("/")
        fields |= {"namespace": namespace, "service": key, "hostname": f"{service}-{slot}"}
        task = Attachment(uid=secrets.token_hex(16), backend=Backend.ENGINE, **fields)
        self.tasks[node][task.uid] = task
        await self.backends[node].apply(self.table, self.tasks[node], Changed())
        return task

    async def run(self, node, key, slot=1, port=""):
        task, backend = await self.attach(node, key, slot), self.backends[node]
        setup = await backend.prepare(task)
        labels = {"uid": task.uid, "namespace": task.namespace, "service": key.split("/")[1]}
        labels = {f"covey.{name}": text for name, text in (labels | {"slot": str(slot)}).items()}
        host = {
            "NetworkMode": setup.engine_network,
            "Binds": [f"{source}:{target}" for target, source in setup.files.items()],
            "PortBindings": {"80/tcp": [{"HostIp": HERE, "HostPort": str(port)}]} if port else {},
        }
        spec = {"Image": self.image, "Hostname": task.hostname, "Cmd": ["sh", "-c", SERVE]}
        spec |= {"Labels": labels, "HostConfig": host, "ExposedPorts": {"80/tcp": {}}}
        made = await self.engine("POST", "/containers/create", json=spec)
        container = self.containers[task.uid] = made.json()["Id"]
        await backend.connect(task, container, None)
        async with self.starting:
            await self.engine("POST", f"/containers/{container}/start")
        if setup.gated:
            await backend.connect(task, container, 1)
        member = Member(
            service=key, node=node, backend=Backend.ENGINE, address=HERE, hostnames=(task.hostname,)
        )
        await self.change(members={member_key(task.uid): member})
        return task

    async def remove(self, task):
        await self.engine("DELETE", f"/containers/{self.containers.pop(task.uid)}?force=1")
        for tasks in self.tasks.values():
            tasks.pop(task.uid, None)
        await self.change(members={member_key(task.uid): None})

    async def engine(self, verb, path, **options):
        with engine_client(self.socket) as engine:
            response = await asyncio.to_thread(engine.request, verb, path, **options)
        assert response.is_success, response.text
        return response

    async def sh(self, task, script):
        body = {"Cmd": ["sh", "-c", script], "AttachStdout": True, "Tty": True}
        made = await self.engine("POST", f"/containers/{self.containers[task.uid]}/exec", json=body)
        said = await self.engine("POST", f"/exec/{made.json()['Id']}/start", json={"Tty": True})
        return said.text.strip()

    async def spawn(self, task, script):
        body = {"Cmd": ["sh", "-c", script]}
        made = await self.engine("POST", f"/containers/{self.containers[task.uid]}/exec", json=body)
        await self.engine("POST", f"/exec/{made.json()['Id']}/start", json={"Detach": True})

    async def get(self, task, host, seconds=5):
        return await self.sh(task, f"timeout {seconds} wget -qO- http://{host} 2>&1")

    async def hears(self, task, host, text):
        """`apply` waits only so long for the Engine, and a server takes a moment to listen."""

        async def heard():
            said = await self.get(task, host)
            print(f"{host} said {said!r}")
            return said == text or (said.startswith("wget:") and said.endswith(f" {text}"))

        await until(heard)

    async def reaches(self, task, other):
        """Whether any of the other's addresses answers."""
        found = await self.engine("GET", f"/containers/{self.containers[other.uid]}/json")
        addresses = [on["IPAddress"] for on in found.json()["NetworkSettings"]["Networks"].values()]
        return other.hostname in await asyncio.gather(*(self.get(task, at, 1) for at in addresses))

    async def networks(self):
        return await asyncio.to_thread(networks, self.socket, self.directory)

    async def close(self):
        await cancel(*self.jobs.values())
        for container in self.containers.values():
            await self.engine("DELETE", f"/containers/{container}?force=1")
        for backend in self.backends.values():
            with suppress(CoveyError):
                await backend.leave()


@pytest.fixture
async def agents(tmp_path, docker_socket, busybox_image):
    agents = Agents(tmp_path, docker_socket, busybox_image)
    await agents.start("one", "two")
    yield agents
    await agents.close()
    assert remove_networks(docker_socket, tmp_path) == []


async def answer_at(port, host=HERE):
    with suppress(OSError):
        reader, writer = await asyncio.open_connection(host, port)
        writer.write(b"GET / HTTP/1.0\r\n\r\n")
        answer = await reader.read()
        writer.close()
        return answer.decode().rpartition("\r\n")[2].strip()


async def test_isolation_follows_allow_from_in_place(agents, free_port):
    port = free_port()
    for key in ("prod/db", "prod/web", "a/client", "b/client"):
        await agents.allow(key, f"{key.split('/')[0]}/*")
    db, web, first, second = await asyncio.gather(
        agents.run("one", "prod/db", port=port),
        agents.run("two", "prod/web"),
        agents.run("one", "a/client"),
        agents.run("two", "b/client"),
    )
    assert len(await agents.networks()) == 3
    await agents.hears(web, "db", "db-1")
    assert "unreachable" in await agents.get(first, "db.prod.covey")
    assert not await agents.reaches(first, db)
    gateway = await agents.sh(first, "ip route | awk '/default/ {print $3}'")
    assert "refused" in await agents.get(first, f"{gateway}:{port}")

    await agents.allow("prod/db", "a/client", "b/*")
    for client in (first, second):
        await agents.hears(client, "db.prod.covey", "db-1")
    await agents.hears(web, "db", "unreachable")
    assert "unreachable" in await agents.get(db, "client.a.covey")
    assert not any(await asyncio.gather(agents.reaches(first, second), agents.reaches(first, web)))

    # Now neither accepts the other, so they must part, and each moves to a network of its own.
    await agents.allow("prod/web")
    await agents.allow("prod/db", "b/*")

    async def parted():
        return not any(await asyncio.gather(agents.reaches(web, db), agents.reaches(first, db)))

    await until(parted)
    assert await agents.get(second, "db.prod.covey") == "db-1"
    assert await answer_at(port) == "db-1"


async def test_a_way_that_is_allowed_does_not_open_the_way_back(agents):
    for key in ("prod/db", "prod/web", "prod/worker", "other/client"):
        await agents.allow(key, f"{key.split('/')[0]}/*")
    db, web = await agents.run("one", "prod/db"), await agents.run("two", "prod/web")
    worker = await agents.run("two", "prod/worker")
    client = await agents.run("two", "other/client")
    kept = await agents.sh(web, "awk '$2 == \"db\" {print $1}' /etc/hosts")
    await agents.allow("prod/db", "prod/web", "other/client")
    second = await agents.run("one", "prod/db", slot=2)
    ways = [(web, db), (web, second), (client, db), (client, second), (db, second), (second, db)]
    ways += [(db, worker), (second, worker)]
    closed = [(worker, db), (worker, second), (db, client), (second, client)]

    async def as_allowed():
        found = await asyncio.gather(*(agents.reaches(*way) for way in ways + closed))
        return found == [True] * len(ways) + [False] * len(closed)

    await until(as_allowed, 60)
    assert await agents.get(web, kept) == "db-1"
    await agents.hears(worker, kept, "refused")

    # The next agent knows that there are rules to take away.
    await agents.stop("one")
    await agents.allow("prod/db", "prod/*")
    await agents.start("one")
    await until(lambda: agents.reaches(worker, db))
    assert not any(each.status().warnings for each in agents.backends.values())


async def test_a_group_is_one_network_and_keeps_its_connections_as_services_come_and_go(agents):
    async def group(*names):
        keys = {f"a/{name}" for name in names}
        records = {key: ServiceRecord(allow_from=(*sorted(keys - {key}),)) for key in keys}
        await agents.change(services=records)

    async def echoes(word):
        await agents.sh(web, f"echo {word} >> /tmp/say")
        return word in await agents.sh(web, "cat /tmp/heard")

    await group("db", "web", "old")
    db, web = await agents.run("one", "a/db"), await agents.run("two", "a/web")
    old = await agents.run("two", "a/old")
    members = [each["Labels"]["covey.members"] for each in await agents.networks()]
    assert [each for each in members if "," in each and "*" not in each] == ["a/db,a/old,a/web"]
    kept = await agents.sh(web, "touch /tmp/say; awk '$2 == \"db\" {print $1}' /etc/hosts")
    await agents.spawn(db, "nc -l -p 81 -e cat")  # It takes one connection only.
    await until(lambda: agents.sh(db, "netstat -ltn | grep :81"))
    await agents.spawn(web, "tail -f /tmp/say | nc db 81 > /tmp/heard")
    await until(lambda: echoes("first"))

    await group("db", "web", "old", "new")
    new = await agents.run("one", "a/new")
    await agents.hears(new, "web", "web-1")
    await until(lambda: echoes("added"))

    await group("db", "web", "new")
    await agents.change(services={"a/old": None})

    async def refused():
        return not await agents.reaches(old, db)

    await until(refused, 60)
    await until(lambda: echoes("pruned"))

    await agents.remove(db)
    db = await agents.run("one", "a/db")
    await agents.hears(web, kept, "db-1")
    assert await refused()


async def test_without_nft_a_refusal_is_by_name_and_the_node_says_so(agents, monkeypatch):
    monkeypatch.setattr(programs, "locate", lambda name: name != "nft" and shutil.which(name))
    await agents.allow("a/db")
    await agents.allow("a/web", "a/*")
    db, web = await agents.run("one", "a/db"), await agents.run("two", "a/web")
    await agents.hears(db, "web", "web-1")
    assert "unreachable" in await agents.get(web, "db")
    [warning] = await until(lambda: agents.backends["one"].status().warnings)
    assert "by name only" in warning and "apt install nftables" in warning


async def test_racing_agents_make_one_network_and_remove_it_with_its_last_service(
    agents, monkeypatch
):
    monkeypatch.setattr(containers, "_UNUSED_SECONDS", 0.1)
    await agents.start("three", "four")
    await agents.allow("a/db", "a/*")
    # They are all for one slot, so they all want the same address.
    tasks = await asyncio.gather(*(agents.run(node, "a/db") for node in agents.jobs))
    [network] = await agents.networks()

    async def all_differ():
        listed = await agents.sh(tasks[0], "awk '$2 == \"tasks.db\" {print $1}' /etc/hosts")
        return len(set(listed.split())) == 4

    await until(all_differ)

    for task in tasks:
        await agents.remove(task)
    assert [each["Id"] for each in await agents.networks()] == [network["Id"]]
    await agents.change(services={"a/db": None})

    async def removed():
        return await agents.networks() == []

    await until(removed)


async def test_a_restarted_agent_keeps_names_current_and_a_slot_keeps_its_address(agents):
    await agents.allow("a/db", "a/*")
    await agents.allow("a/web", "a/*")
    web = await agents.run("one", "a/web")
    early = await agents.sh(web, "awk '$2 == \"db\" {print $1}' /etc/hosts")
    await agents.remove(await agents.run("two", "a/db"))
    await agents.stop("one")
    await agents.run("two", "a/db")
    for host in ("db", early):
        await agents.hears(web, host, "db-1")
    await agents.run("two", "a/db", slot=2)
    await agents.start("one")
    await agents.hears(web, "db-2", "db-2")


async def test_one_agent_serves_a_published_port_and_another_takes_over(agents, free_port):
    public, private = free_port(), free_port()
    for node in agents.backends:
        EngineFiles(agents.directory / node).share_ports(agents.directory / "lock")
    with socket.create_server((HERE, public)):
        await agents.allow("a/web", "a/*", published=(f"{public}/tcp",))
        [fault] = [fault for each in agents.backends.values() for fault in each.status().faults]
        assert f"Port {public}/tcp is not open" in fault and "another program holds it" in fault
        assert "web" not in fault
    await until(lambda: not any(each.status().faults for each in agents.backends.values()))

    await agents.run("two", "a/web", port=private)
    published = {f"{public}/tcp": private}
    member = Member(
        service="a/web",
        node="two",
        backend=Backend.ENGINE,
        address=HERE,
        ready=True,
        published=published,
    )
    await agents.change(members={"ready": member})
    assert await until(lambda: answer_at(public)) == "web-1"
    await agents.stop("one")
    assert await until(lambda: answer_at(public)) == "web-1"

    exposed = HostPort(host=private, container=80, protocol="tcp", address="127.0.0.2", via=HERE)
    assert await answer_at(private, "127.0.0.2") is None
    await agents.attach("two", "a/web", ports=(exposed,))
    assert await answer_at(private, "127.0.0.2") == "web-1"


async def test_one_range_holds_several_networks_and_its_end_is_explained(short_path):
    pools = {"default-address-pools": [{"base": "10.99.0.0/21", "size": 21}]}
    with own_engine(short_path, **pools) as engine:
        agents = Agents(short_path, engine.socket)
        await agents.start("one")
        try:
            for namespace in "ab":
                await agents.backends["one"].prepare(await agents.attach("one", f"{namespace}/x"))
            with pytest.raises(CoveyError, match=r"no address range left.*docker network prune"):
                await agents.backends["one"].prepare(await agents.attach("one", "c/x"))
        finally:
            await agents.close()


def test_it_loads_nothing_until_there_is_work(tmp_path):
    script = f"""if True:
        import asyncio, pathlib, sys
        from covey.agent.network.engine.backend import EngineBackend, Table
        directory = pathlib.Path({str(tmp_path)!r})
        backend = EngineBackend(directory, node="n", address="", cluster="", socket=None)
        asyncio.run(backend.open(print))
        asyncio.run(backend.apply(Table(), {{}}, None))
        print(*(name.rpartition(".")[2] for name in sys.modules if ".network.engine." in name))
    """
    loaded = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    assert sorted(loaded) == ["backend", "files"] and not any(tmp_path.iterdir())
