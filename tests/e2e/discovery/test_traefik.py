"""Real Traefik, polling a real cluster."""

import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from threading import Event

import httpx2
import pytest

from covey.api.discovery.traefik import options
from covey.api.discovery.traefik.options import OPTIONS, Group, Named, Numbered
from tests.support.cluster.dev import clean_environment
from tests.support.paths import ROOT
from tests.support.waiting import eventually

EXAMPLE = ROOT / "examples" / "traefik"


class Traefik:
    """A real one, started by the example's own script."""

    def __init__(self, listen, http):
        self.url, self._http = f"http://{listen}", http

    def get(self, path="/", host=None):
        """None before it listens, or if a task with no stop.delay ends in mid-answer."""
        with suppress(httpx2.TransportError):
            return self._http.get(self.url + path, headers={"Host": host} if host else {})

    def status(self, path="/", host=None):
        response = self.get(path, host)
        return response and response.status_code


@pytest.fixture
def start_traefik(tmp_path, free_port):
    if not shutil.which("traefik"):
        pytest.skip("traefik is not on the PATH; conda-forge has it")

    def start(url, token):
        listen = f"127.0.0.1:{free_port()}"
        inherited = {k: v for k, v in clean_environment().items() if not k.startswith("TRAEFIK_")}
        own = {"COVEY_URL": url, "COVEY_TOKEN": token, "LISTEN": listen, "NO_PROXY": "*"}
        # An empty home keeps the developer's own traefik.yml out. Its log is captured by pytest.
        home = {"HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
        # Linux shares CPU by session. In the tests' own, a busy machine can starve it for seconds.
        process = subprocess.Popen(
            [EXAMPLE / "run-traefik"],
            env=inherited | own | home,
            cwd=tmp_path,
            start_new_session=True,
        )
        stack.callback(process.wait)
        stack.callback(process.kill)
        return Traefik(listen, stack.enter_context(httpx2.Client(timeout=30, trust_env=False)))

    with ExitStack() as stack:
        yield start


ON = "traefik.enable=true"
CLIENTS = 4
PAUSE_SECONDS = 0.02
MOST_REQUESTS_EACH = 10_000
SAMPLES = {
    options.text: 'é😀 "\\ #: {{',
    options.texts: "a, ║, 1",
    options.reference: "a",
    options.references: "a, b@file",
    options.boolean: "true",
    options.integer: "9" * 18,
    options.duration: "99999h1.5µs",
    options.scheme: "h2c",
}


@contextmanager
def steady_load(url):
    """Gives a list that gains the status and text of each answer. Nothing is retried."""
    answers, done = [], Event()

    def client():
        with httpx2.Client(timeout=30, trust_env=False) as http:
            for _ in range(MOST_REQUESTS_EACH):
                response = http.get(url)
                answers.append((response.status_code, response.text))
                if done.wait(PAUSE_SECONDS):
                    return

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client) for _ in range(CLIENTS)]
        try:
            yield answers
        finally:
            done.set()
        for finished in clients:
            finished.result()


def test_no_request_fails_through_an_update_and_a_drain(start_traefik, start_cluster):
    cluster = start_cluster()
    traefik = start_traefik(cluster.url, cluster.token)
    manifest = (EXAMPLE / "hello.yaml").read_text()
    cluster.covey("apply", "-f", EXAMPLE / "hello.yaml")
    eventually(lambda: traefik.status() == 200)

    def settled():
        """Once the old tasks have exited, and each of the four new ones has answered since."""
        tasks = eventually(lambda: len(found := cluster.running("hello")) == 4 and found, 60)
        wanted = {f"v2 from slot {t['spec']['slot']} on {t['placement']['node']}\n" for t in tasks}
        start = len(answers)
        eventually(lambda: wanted <= {text for _, text in answers[start:]})
        return {task["placement"]["node"] for task in tasks}

    with steady_load(traefik.url) as answers:
        eventually(lambda: answers)
        cluster.covey("apply", "-f", "-", input=manifest.replace("VERSION: v1", "VERSION: v2"))
        drained = min(settled())
        cluster.covey("node", "drain", drained)
        assert drained not in settled()

    assert [answer for answer in answers if answer[0] != 200] == []
    versions = Counter(text.split()[0] for _, text in answers)
    assert sorted(versions) == ["v1", "v2"]
    print(f"{len(answers)} requests, none failed: {dict(versions)}")


def every_option(key, shape):
    match shape:
        case Group():
            if shape.switch:
                yield f"{key}=true"
            for name, field in shape.fields.items():
                yield from every_option(f"{key}.{name.lower()}", field)
        case Named():
            yield from every_option(f"{key}.a", shape.each)
        case Numbered():
            yield from every_option(f"{key}[3]", shape.each)
        case _:
            yield f"{key}={SAMPLES[shape]}"


def test_no_tag_and_no_emptiness_leaves_traefik_with_stale_routes(start_traefik, cluster):
    traefik = start_traefik(cluster.url, cluster.token)
    server = [sys.executable, "-m", "http.server", "{{.Ports.http}}", "-b", "{{.Node.Address}}"]
    task = {"command": server, "ports": {"http": {}}, "check": {"tcp": True, "interval": "200ms"}}

    def apply(name, replicas, *tag_lists):
        entries = {f"e{n}": {"port": "http", "tags": [ON, *t]} for n, t in enumerate(tag_lists)}
        cluster.apply(name, replicas=replicas, task=task, endpoints=entries)

    # Each option alone, on a service with no task, so that Traefik has nothing to connect to.
    each_option = [[tag] for tag in every_option("traefik", OPTIONS) if tag != ON]
    apply("options", 0, *each_option)
    apply("typo", 0, ["traefik.http.routers.r.rule=Host(("])
    assert "skipped" not in cluster.get("/v1/discovery/traefik")

    shop = [
        "traefik.http.routers.r.rule=Host(`shop.test`)",
        "traefik.http.routers.r.middlewares=all",
        "traefik.http.middlewares.all.chain.middlewares=strip,mark",
        "traefik.http.middlewares.strip.stripprefix.prefixes=/shop",
        "traefik.http.middlewares.mark.headers.customresponseheaders.X-Shop=open",
    ]
    apply("shop", 1, shop)
    eventually(lambda: traefik.status("/shop/", "shop.test") == 200)
    assert traefik.get("/shop/", "shop.test").headers["X-Shop"] == "open"

    apply("shop", 0, shop)
    eventually(lambda: traefik.status("/", "shop.test") == 503)

    cluster.delete_services()
    assert cluster.get("/v1/discovery/traefik") == {}
    eventually(lambda: traefik.status("/", "shop.test") == 404)
