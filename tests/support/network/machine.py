"""Machines made of namespaces, on a network that has no way out.

Nothing here touches the real machine's links, routes or firewall. Every machine ends when a pipe
from this process closes, and a janitor then removes the files and cgroups, so a test that is
killed leaves nothing behind.
"""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.cluster import warm

PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
GATEWAY, OUTSIDE = "192.0.2.1", "198.51.100.2"
"""The router's address among the machines, and the one machine that is behind it."""

_UNSHARE = "unshare --net --mount --uts --pid --fork --kill-child --mount-proc"
# The shell stays as process 1, and collects orphans.
_BOOT = """set -e
mount -t tmpfs tmpfs /run
mkdir /run/cgroups
mount --rbind /sys/fs/cgroup /run/cgroups
mount -t sysfs sysfs /sys
mount --move /run/cgroups /sys/fs/cgroup
mount --bind "$1/boot_id" /proc/sys/kernel/random/boot_id
for file in resolv.conf hosts; do
    [ -e /etc/$file ] || mkdir -p "$(dirname "$(readlink -m /etc/$file)")"
    [ -e /etc/$file ] || touch /etc/$file
    mount --bind "$1/$file" /etc/$file
done
mount --make-rshared /
echo "$0" >/proc/sys/kernel/hostname
echo 0 >/proc/sys/net/ipv4/ip_forward # Docker sets FORWARD DROP only if it turns this on itself.
ip link set lo up
echo
cat
exit
"""
_JANITOR = """cat
for _ in $(seq 100); do
    for top in /sys/fs/cgroup/"$1" /sys/fs/cgroup/*/"$1"; do
        [ ! -d "$top" ] || find "$top" -depth -type d -delete || busy=1
    done
    rm -rf --one-file-system "$0" && [ -z "$busy" ] && exit
    busy=
    sleep 0.1
done
"""


def why_unavailable(*programs):
    """Why machines with these programs cannot run here, or None."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "network namespaces need root on Linux"
    wanted = ("unshare", "nsenter", "ip", *programs)
    if missing := [name for name in wanted if not shutil.which(name, path=PATH)]:
        return f"needs {', '.join(missing)}; .ci/tools.sh lists the packages"
    tried = subprocess.run([*_UNSHARE.split(), "true"], capture_output=True, text=True)
    return f"cannot make namespaces: {tried.stderr}" if tried.returncode else None


@contextmanager
def _network_of(path):
    def enter(file):
        if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), 0):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    with open("/proc/thread-self/ns/net") as home, open(path) as theirs:
        enter(theirs)
        try:
            yield
        finally:
            enter(home)


class Place:
    """Where commands run and sockets are made: a machine, or a container on one."""

    proc: Path
    """The /proc folder of a process that is there."""
    env: dict

    def network(self):
        """A context. The sockets that this thread makes in it are there, and stay there."""
        return _network_of(self.proc / "ns/net")

    def command(self, *command):
        spaces = {"net": "net", "mount": "mnt", "uts": "uts", "pid": "pid"}
        flags = [f"--{flag}={self.proc}/ns/{name}" for flag, name in spaces.items()]
        return [shutil.which("nsenter"), *flags, "--", *map(str, command)]

    def popen(self, *command, **options):
        return subprocess.Popen(self.command(*command), env=self.env, text=True, **options)

    def attempt(self, *command, input="", timeout=60):
        options = {"env": self.env, "input": input, "timeout": timeout}
        return subprocess.run(self.command(*command), capture_output=True, text=True, **options)

    def run(self, *command, **options):
        """Its output. It must exit with 0."""
        done = self.attempt(*command, **options)
        assert done.returncode == 0, f"{command}:\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def sh(self, script, **options):
        return self.run("sh", "-ec", script, **options)

    def path(self, path):
        """How this process reaches an absolute path of theirs, such as one in /run."""
        return Path(f"{self.proc}/root{path}")


class Machine(Place):
    """It has its own network, mounts, processes, /run and /etc/resolv.conf."""

    def __init__(self, lan, name, address=None):
        self.lan, self.name, self.address = lan, name, address
        self.directory = lan.directory / name
        """Its disk, which has the same path inside and outside."""
        self.directory.mkdir()
        (self.directory / "resolv.conf").write_text(f"nameserver {OUTSIDE}\n")
        (self.directory / "hosts").write_text(f"127.0.0.1 localhost\n127.0.1.1 {name}\n")
        python = {key: value for key, value in os.environ.items() if key.startswith("PYTHON")}
        path = f"{PATH}:{lan.directory}/glibc"  # Where `images.peer` puts its program.
        self.env = python | {"PATH": path, "HOME": str(self.directory), "LANG": "C.UTF-8"}
        self.pid = self._holder = None
        self._daemons = {}
        lan.machines.append(self)

    def power_on(self):
        (self.directory / "boot_id").write_text(f"{uuid.uuid4()}\n")
        command = [*_UNSHARE.split(), "sh", "-c", _BOOT, self.name, self.directory]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._holder = subprocess.Popen(command, env=self.env, start_new_session=True, **pipes)
        assert self._holder.stdout.readline(), f"{self.name} did not boot"
        [first] = psutil.Process(self._holder.pid).children()
        self.pid, self.proc = first.pid, Path(f"/proc/{first.pid}")
        if self.address:
            self.lan.plug_in(self)
        return self

    def power_off(self):
        """The kernel kills every process."""
        if self._holder:
            self._holder.communicate()
            self._holder = None
            for name in list(self._daemons):
                self._daemons.pop(name).wait()

    def cut_off(self):
        """Packets are dropped both ways. Its link stays up, and no connection is closed."""
        self.lan.router.run("ip", "link", "set", self.name, "nomaster")

    def reconnect(self):
        self.lan.router.run("ip", "link", "set", self.name, "master", "lan")

    # Its daemons. Each logs to NAME.log on its disk.

    def start(self, name, *command):
        with self._streams(name) as streams:
            self._daemons[name] = self.popen(*command, start_new_session=True, **streams)

    def start_covey(self, name, *arguments, release=None, **settings):
        """`release` is a folder that holds the `covey` package to run in place of this one."""
        env = self.env | _variables(settings) | ({"PYTHONPATH": str(release)} if release else {})
        if release or not self.lan.warm:
            variables = [f"{key}={value}" for key, value in env.items()]
            self.start(name, "env", *variables, *warm.COVEY, *arguments)
            return
        with self._streams(name) as streams:
            self._daemons[name] = warm.start(arguments, env=env, inside=self.pid, **streams)

    def daemon(self, name):
        """Its psutil.Process."""
        started = self._daemons[name]
        process = psutil.Process(started.pid)
        return process if isinstance(started, warm.Forked) else process.children()[0]

    def processes(self, *names):
        """Its psutil.Processes, containers' too: all of them, or those with these names."""
        children = defaultdict(list)
        for process in psutil.process_iter(["ppid", "name"]):
            children[process.info["ppid"]].append(process)
        found = [*children[self._holder.pid]]
        for started in self._daemons.values():  # Their parents are outside.
            found += [p for each in children.values() for p in each if p.pid == started.pid]
        for process in found:
            found += children[process.pid]
        return [process for process in found if not names or process.info["name"] in names]

    def is_running(self, name):
        return name in self._daemons and self._daemons[name].poll() is None

    def stop(self, name, number=signal.SIGKILL):
        """Returns its exit code, if it was started."""
        if self.is_running(name):
            with suppress(psutil.NoSuchProcess, IndexError):
                self.daemon(name).send_signal(number)
        started = self._daemons.pop(name, None)
        return started and started.wait(90)

    def log(self, name):
        return (self.directory / f"{name}.log").read_text(errors="replace")

    @contextmanager
    def _streams(self, name):
        assert not self.is_running(name), f"{name} is running on {self.name}"
        with (self.directory / f"{name}.log").open("ab") as log, open(os.devnull) as nothing:
            yield {"stdin": nothing, "stdout": log, "stderr": log}

    def covey(self, *arguments, check=True, input="", timeout=120, **settings):
        """Run the real command here. With `check`, any exit code but 0 fails the test."""
        arguments, variables = list(map(str, arguments)), _variables(settings)
        options = {"input": input, "timeout": timeout}
        if self.lan.warm:
            done = warm.run(arguments, env=self.env | variables, inside=self.pid, **options)
        else:
            given = [f"{key}={value}" for key, value in variables.items()]
            done = self.attempt("env", *given, *warm.COVEY, *arguments, **options)
        assert not (check and done.returncode), f"covey {arguments}:\n{done.stdout}{done.stderr}"
        return done


def _variables(settings):
    return {f"COVEY_{name.upper()}": str(value) for name, value in settings.items()}


class Lan:
    """A router with a bridge, to which each machine has a link that bears the machine's name."""

    def __init__(self, cold=False):
        self.warm = warm.WANTED and not cold
        self.directory = Path(tempfile.mkdtemp(prefix="covey-lan-"))
        self.directory.chmod(0o755)
        self.cgroup = self.directory.name
        self.machines = []
        self._janitor = subprocess.Popen(
            ["sh", "-c", _JANITOR, self.directory, self.cgroup],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.router = Machine(self, "router").power_on()
        self.router.sh(f"""
            ip link add lan up address 02:00:00:00:00:01 type bridge
            ip address add {GATEWAY}/24 dev lan
            echo 1 >/proc/sys/net/ipv4/ip_forward
        """)

    def plug_in(self, machine):
        name, gateway = machine.name, machine.address.rpartition(".")[0] + ".1"
        ours = f"link set {name} master lan"
        if gateway != GATEWAY:
            ours = f"address add {gateway}/24 dev {name}"
        # A rebooted machine keeps its hardware address, and its old link may linger.
        hardware = ":".join(f"{int(byte):02x}" for byte in f"2.0.{machine.address}".split("."))
        with self.router.network():
            _ip(f"link delete {name}", check=False)
            peer = f"name eth0 address {hardware} netns {machine.pid}"
            _ip(f"link add {name} up type veth peer {peer}", ours)
        with machine.network():
            address = f"address add {machine.address}/24 dev eth0"
            _ip("link set eth0 up", address, f"route add default via {gateway}")

    def log_tails(self, lines=25):
        return "\n".join(
            "\n".join([f"--- {path}", *path.read_text(errors="replace").splitlines()[-lines:]])
            for path in sorted(self.directory.glob("*/*.log"))
        )

    def close(self):
        for machine in reversed(self.machines):
            machine.power_off()
        self._janitor.communicate()


def _ip(*lines, check=True):
    options = {"input": "\n".join(lines), "env": {"PATH": PATH}, "capture_output": True}
    done = subprocess.run(["ip", "-batch", "-"], text=True, **options)
    assert not (check and done.returncode), done.stderr
