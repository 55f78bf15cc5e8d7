"""The images of a `World`, built from this machine's packages with no registry.

| Image | Holds |
|---|---|
| `glibc`, `musl` | busybox, and peer.c built with that C library. It runs `peer serve 80`. |
| `iperf3` | The same as `glibc`, and iperf3. |
| `postgres` | PostgreSQL and psql. |
"""

import shutil
import subprocess
from pathlib import Path

from tests.support.docker.postgres import postgres_root
from tests.support.docker.stand_ins import Root

_COMPILERS = {"glibc": ["gcc"], "musl": ["musl-gcc", "-static"]}


def peer(lan, library="glibc"):
    """The path of peer.c's program, which is on the machines' PATH too."""
    source, program = Path(__file__).with_name("peer.c"), lan.directory / library / "peer"
    if not program.exists():
        program.parent.mkdir()
        subprocess.run([*_COMPILERS[library], "-O1", "-o", program, source], check=True)
    return program


def _root(name, lan):
    if name == "postgres":
        return postgres_root()
    root = Root('CMD ["peer", "serve", "80"]')
    root.copy(peer(lan, "glibc" if name == "iperf3" else name), "/usr/bin/peer")
    if name == "iperf3":
        root.copy(shutil.which("iperf3"), "/usr/bin/iperf3")
    return root.busybox()


def load(name, machines):
    root = _root(name, machines[0].lan)
    load_root(name, root, machines, stop_signal="SIGINT" if name == "postgres" else None)


def load_root(name, root, machines, stop_signal=None):
    """It has the same id on all of them, as one from a registry would."""
    first, *others = machines
    with first.engine() as engine:
        query = {"fromSrc": "-", "repo": name, "changes": root.instructions}
        _check(engine.post("/images/create", params=query, content=root.archive()))
        if stop_signal:  # An import cannot set this.
            made = _check(engine.post("/containers/create", json={"Image": name})).json()["Id"]
            query = {"container": made, "repo": name}
            _check(engine.post("/commit", params=query, json={"StopSignal": stop_signal}))
            _check(engine.delete(f"/containers/{made}", params={"v": 1}))
        saved = engine.get(f"/images/{name}/get").raise_for_status().content if others else b""
    for machine in others:
        with machine.engine() as engine:
            _check(engine.post("/images/load", content=saved))


def _check(response):
    assert response.is_success and '"error"' not in response.text, response.text
    return response
