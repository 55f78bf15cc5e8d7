"""Stand-ins for the public images that examples/shop names.

They bear the real names, so they go only into the Engines of machines made of namespaces, which
reach no registry. The developer's own Engine never sees them.
"""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.docker import stand_ins
from tests.support.docker.postgres import postgres_root
from tests.support.docker.stand_ins import PYTHON, Root
from tests.support.network.images import load_root
from tests.support.network.machine import PATH
from tests.support.paths import ROOT

EXAMPLE = ROOT / "examples/shop"
PROGRAMS = ("dockerd", "docker-init", "busybox", "nginx", "redis-server", "redis-cli", str(PYTHON))

_NGINX_CONF = """user nginx;
error_log /dev/stderr notice;
events {}
http {
    types { text/plain txt; }
    access_log /dev/stdout;
    include /etc/nginx/conf.d/*.conf;
}
"""


def _nginx():
    root = Root(
        *('ENTRYPOINT ["/docker-entrypoint.sh"]', 'CMD ["nginx", "-g", "daemon off;"]'),
        "EXPOSE 80",
        users={"nginx": (101, 101)},
    )
    root.copy(shutil.which("nginx", path=PATH), "/usr/sbin/nginx")
    root.write("/docker-entrypoint.sh", '#!/bin/sh\nexec "$@"\n')
    root.write("/etc/nginx/nginx.conf", _NGINX_CONF)
    root.write("/etc/nginx/conf.d/default.conf", "server { listen 80; }\n")
    # As with Alpine's C library, a name in /etc/hosts may then have several addresses.
    root.write("/etc/host.conf", "multi on\n")
    for path in ("/run", "/var/lib/nginx", "/var/log/nginx"):
        root.directory(path)
    return root.busybox()


def _python():
    root, python = Root('CMD ["python3"]'), PYTHON.resolve().name
    root.copy(f"/usr/bin/{python}")
    for name in ("python", "python3"):
        root.link(f"/usr/local/bin/{name}", f"/usr/bin/{python}")
    root.copy_packages(f"lib{python}-minimal", f"lib{python}-stdlib", under="/usr/lib/python")
    # The real image has no bytecode. It saves each container a second of compiling.
    for pattern in ("__pycache__/*.pyc", "*/__pycache__/*.pyc"):
        for bytecode in Path("/usr/lib", python).glob(pattern):
            root.copy(bytecode)
    # Python loads this by name when a thread exits.
    root.copy(f"/usr/lib/{os.uname().machine}-linux-gnu/libgcc_s.so.1")
    return root.busybox()


def _redis():
    """The real image's Redis is compiled with protected mode off. Debian's is not."""
    root = stand_ins.redis()
    root.write("/unprotected", '#!/bin/sh\nexec docker-entrypoint.sh "$@" --protected-mode no\n')
    root.instructions += ['ENTRYPOINT ["/unprotected"]', 'CMD ["redis-server"]']
    return root


_STAND_INS = {
    "nginx": (_nginx, "SIGQUIT"),
    "postgres": (postgres_root, "SIGINT"),
    "python": (_python, None),
    "redis": (_redis, None),
}
"""Each repository's files and stop signal."""


def load_images(machines):
    def load(name):
        make_root, stop_signal = _STAND_INS[name.partition(":")[0]]
        load_root(name, make_root(), machines, stop_signal)

    names = set(re.findall(r"(?m)^ +image: (\S+)", (EXAMPLE / "compose.yaml").read_text()))
    with ThreadPoolExecutor() as pool:
        list(pool.map(load, names))
