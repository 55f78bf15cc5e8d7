"""Stand-ins for the official Python, Redis, NATS and Prometheus images, from Debian's packages.

Each has the official image's entrypoint, user, paths and volumes, and no tool that it lacks.
"""

import io
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

PACKAGES = (
    *("python3", "python3-venv", "python3-pip", "busybox-static", "util-linux"),
    *("redis-server", "redis-tools", "nats-server", "prometheus"),
    *("conntrack", "dnsmasq-base", "iproute2", "iptables", "nftables"),
    *("wireguard-go", "wireguard-tools"),
)
PYTHON = Path("/usr/bin/python3")

_MERGED = ("bin", "sbin", "lib", "lib64")
_PATH = "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_REDIS_ENTRYPOINT = """#!/bin/sh
set -e
case $1 in -* | *.conf) set -- redis-server "$@" ;; esac
if [ "$1 $(id -u)" = "redis-server 0" ]; then
    chown -R redis .
    exec /usr/bin/setpriv --reuid redis --regid redis --clear-groups "$@"
fi
exec "$@"
"""
_NATS_ENTRYPOINT = """#!/bin/sh
case $1 in -* | "") exec nats-server "$@" ;; esac
exec "$@"
"""


def _output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


def missing_packages():
    def installed(package):
        return _output("dpkg-query", "-Wf", "${db:Status-Status}", package) == "installed"

    try:
        return [package for package in PACKAGES if not installed(package)]
    except FileNotFoundError:
        return list(PACKAGES)


class Root:
    """A root file system with busybox, and the instructions that make it an image."""

    def __init__(self, *instructions, users=None):
        self.instructions = [_PATH, *instructions]
        self._entries = {}
        self._programs = []
        for name in _MERGED:
            self.directory(f"/usr/{name}")
            self.link(f"/{name}", f"usr/{name}")
        self.directory("/tmp", mode=0o1777)
        self.directory("/root")
        users = {"root": (0, 0), "nobody": (65534, 65534), **(users or {})}
        self.write("/etc/passwd", "".join(f"{n}:x:{u}:{g}::/:\n" for n, (u, g) in users.items()))
        self.write("/etc/group", "".join(f"{n}:x:{g}:\n" for n, (_, g) in users.items()))

    def _add(self, path, data=b"", **fields):
        name = re.sub(rf"^({'|'.join(_MERGED)})/", r"usr/\1/", str(path).lstrip("/"))
        if (parent := os.path.dirname(name)) and parent not in self._entries:
            self.directory(parent)
        entry = tarfile.TarInfo(name)
        for field, value in {"size": len(data), **fields}.items():
            setattr(entry, field, value)
        self._entries.setdefault(name, (entry, data))

    def directory(self, path, mode=0o755, uid=0, gid=0):
        self._add(path, type=tarfile.DIRTYPE, mode=mode, uid=uid, gid=gid)

    def link(self, path, target):
        self._add(path, type=tarfile.SYMTYPE, linkname=target)

    def write(self, path, text):
        self._add(path, text.encode(), mode=0o755 if text.startswith("#!") else 0o644)

    def copy(self, source, path=None):
        data, status = Path(source).read_bytes(), os.stat(source)
        self._add(path or source, data, mode=status.st_mode & 0o755, mtime=int(status.st_mtime))
        if data.startswith(b"\x7fELF"):
            self._programs.append(source)

    def copy_packages(self, *packages, under):
        for path in _output("dpkg-query", "--listfiles", *packages).splitlines():
            if path.startswith(under) and os.path.isfile(path):
                self.copy(path)

    def busybox(self, without=()):
        """Last, so that its commands replace nothing."""
        self.copy("/bin/busybox")
        for applet in set(_output("/bin/busybox", "--list").split()) - set(without):
            self.link(f"/bin/{applet}", "busybox")
        return self

    def archive(self):
        libraries = re.findall(r"(/\S+) \(0x", _output("ldd", *self._programs))
        for library in set(libraries):
            self.copy(library)
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for entry, data in self._entries.values():
                tar.addfile(entry, io.BytesIO(data))
        return archive.getvalue()


def base():
    """python:3-slim, which has pip but no bytecode and no HTTP client."""
    root, python = Root('CMD ["python3"]'), PYTHON.resolve().name
    root.copy(f"/usr/bin/{python}")
    for name in ("python", "python3"):
        root.link(f"/usr/local/bin/{name}", f"/usr/bin/{python}")
    packages = (f"lib{python}-minimal", f"lib{python}-stdlib", f"{python}-venv", "python3-pip")
    root.copy_packages(*packages, under="/usr/lib/python")
    # Debian's pip asks distutils for paths, where Python still has it.
    root.copy_packages("python3-distutils", under="/usr/lib/python")
    # Python loads this by name when a thread exits, and wheels expect it.
    for pattern in ("libgcc_s.so.1", "libpthread.so.0", "libdl.so.2", "librt.so.1"):
        for library in Path("/usr/lib").glob(f"{os.uname().machine}-linux-gnu/{pattern}"):
            root.copy(library)
    _add_mesh(root)
    return root.busybox(without=("wget", "nc"))


def _add_mesh(root):
    """What the gate needs of the base, and what the Dockerfile installs where it has a network."""
    programs = ("bash", "env", "flock", "ldd", "bridge", "conntrack", "dnsmasq", "ip", "nft", "ss")
    for name in (*programs, "wg", "wireguard-go", "xtables-nft-multi"):
        root.copy(shutil.which(name, path="/usr/sbin:/usr/bin:/sbin:/bin"))
    root.link("/usr/sbin/iptables-nft", "xtables-nft-multi")
    root.copy_packages("iptables", under="/usr/lib/" + os.uname().machine)
    root.directory("/run")
    root.link("/var/run", "/run")


def redis():
    """redis:7-alpine."""
    root = Root(
        *('ENTRYPOINT ["docker-entrypoint.sh"]', 'CMD ["redis-server"]'),
        *("WORKDIR /data", "VOLUME /data", "EXPOSE 6379"),
        users={"redis": (999, 1000)},
    )
    root.directory("/data", uid=999, gid=1000)
    for name in ("redis-server", "redis-cli"):
        root.copy(f"/usr/bin/{name}", f"/usr/local/bin/{name}")
    root.link("/usr/local/bin/redis-sentinel", "redis-server")
    root.copy("/usr/bin/setpriv")
    root.write("/usr/local/bin/docker-entrypoint.sh", _REDIS_ENTRYPOINT)
    return root.busybox()


def nats():
    """nats:2-alpine. The plain tag has no shell and nothing for a health check."""
    root = Root(
        'ENTRYPOINT ["docker-entrypoint.sh"]',
        'CMD ["nats-server", "--config", "/etc/nats/nats-server.conf"]',
        "EXPOSE 4222 6222 8222",
    )
    root.copy("/usr/sbin/nats-server", "/usr/local/bin/nats-server")
    root.write("/etc/nats/nats-server.conf", "port: 4222\nmonitor_port: 8222\n")
    root.write("/usr/local/bin/docker-entrypoint.sh", _NATS_ENTRYPOINT)
    return root.busybox()


def prometheus():
    """prom/prometheus."""
    root = Root(
        'ENTRYPOINT ["/bin/prometheus"]',
        'CMD ["--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/prometheus"]',
        *("USER nobody", "WORKDIR /prometheus", "VOLUME /prometheus", "EXPOSE 9090"),
    )
    root.directory("/prometheus", uid=65534, gid=65534)
    root.write("/etc/prometheus/prometheus.yml", "{}\n")
    root.copy("/usr/bin/prometheus")
    root.copy_packages("prometheus", under="/usr/share/prometheus/web")
    return root.busybox()
