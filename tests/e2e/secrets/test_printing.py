"""What a task prints stays on its node, in whatever form it holds a secret."""

import base64
import json
import sys

from tests.support.bus.subscriber import Mirror, pulling
from tests.support.docker.engine import engine_client, with_health_check
from tests.support.waiting import until

PASSWORD = 'c0rrect "horse"/bättery+stäple\\9'
SECRET = "/v1/namespaces/default/secrets/printed"

IN_SHELL = r"""
say() { printf %s "$PW" | "$@"; echo; }
say cat; say base64; say rev; say tr a-z A-Z; say cut -b 3-20
say sed 's/[\\"]/\\&/g; s/.*/{"password":"&"}/'
say sed 's/ /%20/g; s/"/%22/g; s,/,%2F,g; s,.*,postgres://app:&@db,'
printf %s "$PW" | od -An -v -tx1 | tr -d ' \n'; echo
"""
IN_PYTHON = """
import base64, html, json, os, shlex, urllib.parse as url
pw = os.environ["PW"]
for form in (json.dumps, repr, ascii, shlex.quote, html.escape, url.quote, url.quote_plus):
    print(form(pw))
for form in (repr, bytes.hex, base64.b32encode, base64.urlsafe_b64encode):
    print(form(pw.encode()), flush=True)
raise KeyError(pw)
"""


async def test_no_form_of_a_printed_secret_reaches_the_feed_or_the_store(
    cluster, docker_socket, busybox_image
):
    crash = ["sh", "-c", f"exec >&2; {IN_SHELL} exit 1"]
    check = {"command": crash, "interval": "100ms", "timeout": "20s", "startPeriod": "0s"}
    idle = {"command": ["sleep", "600"], "stop": {"signal": "SIGKILL"}}
    container = {"image": busybox_image}
    with engine_client(docker_socket) as engine:
        health = "HEALTHCHECK --interval=200ms --retries=1 CMD env | grep ^PW= | base64; false"
        unhealthy = with_health_check(engine, busybox_image, health)
    tasks = {
        "python": {"command": [sys.executable, "-IS", "-X", "utf8", "-c", IN_PYTHON]},
        "process": {"command": crash},
        "container": {"command": crash} | container,
        "process-check": idle | {"check": check},
        "container-check": idle | container | {"check": check},
        "image-check": idle | {"image": unhealthy},
    }
    cluster.request("PUT", SECRET, json={"base64": base64.b64encode(PASSWORD.encode()).decode()})
    printed, mirror = set(), Mirror()
    try:
        for name, task in tasks.items():
            task |= {"secrets": [{"name": "printed", "env": "PW"}]}
            cluster.apply(name, task=task, restart={"when": "never"})
        for name in tasks:
            printed |= await output_of(cluster, name)
    finally:
        cluster.delete_services()
        cluster.request("DELETE", SECRET)
        with engine_client(docker_socket) as engine:
            await until(lambda: engine.delete(f"/images/{unhealthy}").is_success)
    async with pulling(cluster.info["nats"], mirror, "printing") as pull:

        async def has_all():
            await pull()
            last = mirror.events[-5:]
            return any(event["type"] == "covey.secret.deleted" for event in last)

        await until(has_all, 90)

    forms = {line for line in printed if len(line) > 12 and not line.startswith(("Trace", " "))}
    assert len(forms) >= 18
    feed = json.dumps(mirror.events, ensure_ascii=False)
    store = b"".join(path.read_bytes() for path in cluster.directory.rglob("*.aof"))
    for everything in (feed, store.decode(errors="replace")):
        assert "check failed: exited with code 1" in everything
        assert not [f for f in forms if json.dumps(f, ensure_ascii=False)[1:-1] in everything]


async def output_of(cluster, service):
    """Once its task has failed: its lines, and what its check printed."""
    (task,) = await until(
        lambda: [each for each in cluster.tasks(service) if each["status"]["state"] == "failed"], 90
    )
    page = cluster.get(f"/v1/namespaces/default/tasks/{task['metadata']['name']}/logs")
    if service.endswith("-check"):
        return {page["checkOutput"].removeprefix("exited with code 1: ")}
    assert page["lines"]
    return {line["text"] for line in page["lines"]}
