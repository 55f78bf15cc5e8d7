"""Boots an installed kernel in QEMU, and runs guest.py there.

The guest has no network card. It sees this machine's programs and the checkout, read-only.
"""

import argparse
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.qemu.guest import PASSED
from tests.support.network.machine import PATH
from tests.support.paths import ROOT

_INSTALL = "apt-get install qemu-system-x86 linux-image-amd64 busybox-static"
_ETC = "alternatives group iproute2 ld.so.cache nsswitch.conf os-release passwd protocols services"
# Containers cannot start under an initramfs, so it moves to a tmpfs.
_INIT = """#!/busybox sh
set -e
/busybox mkdir /bin /new
/busybox --install -s /bin
for module in /modules/*; do insmod $module; done
mount -t tmpfs -o mode=755 tmpfs /new
cd /new
mkdir -p dev proc sys run root var/lib opt
mkdir -m 1777 tmp
ln -s usr/bin usr/sbin usr/lib usr/lib64 .
ln -s /run var/run
mount -t devtmpfs dev dev
mkdir -m 1777 dev/shm
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
mount -t proc proc proc
mount -t sysfs sys sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
{mounts}
cp -a /etc /busybox .
exec switch_root . /bin/sh -c {command}
"""


def _initramfs(folder, version, shares):
    tree = folder / "tree"
    (tree / "modules").mkdir(parents=True)
    settings = [path for name in _ETC.split() if (path := Path("/etc", name)).exists()]
    (tree / "etc").mkdir()
    subprocess.run(["cp", "-a", *settings, tree / "etc"], check=True)
    busybox = shutil.copy(shutil.which("busybox"), tree)
    wanted = ["modprobe", "-S", version, "--show-depends", "-a", "virtio_pci", "9pnet_virtio", "9p"]
    listed = subprocess.check_output(wanted, text=True, env={"PATH": PATH}).splitlines()
    modules = dict.fromkeys(line.split()[1] for line in listed if line.startswith("insmod"))
    for number, module in enumerate(modules):
        shutil.copy(module, tree / f"modules/{number:02}-{Path(module).name}")
    options = "ro,trans=virtio,cache=loose,msize=512000"
    places = [shlex.quote(f".{share}") for share in shares]
    mounts = [
        f"mkdir -p {at}; mount -t 9p -o {options} share{n} {at}" for n, at in enumerate(places)
    ]
    env = ["env", "PATH=/usr/sbin:/usr/bin", "TEST_SLOWDOWN=10"]
    python = shlex.join([*env, sys.executable, "-um", "tests.qemu.guest"])
    command = f"cd {shlex.quote(str(ROOT))}; {python}; /busybox poweroff -f"
    (tree / "init").write_text(_INIT.format(mounts="\n".join(mounts), command=shlex.quote(command)))
    (tree / "init").chmod(0o755)
    pack = f"find . | {busybox} cpio -o -H newc >../initramfs"
    subprocess.run(pack, shell=True, cwd=tree, check=True, stderr=subprocess.DEVNULL)
    return folder / "initramfs"


def main():
    kernels = sorted(Path("/boot").glob("vmlinuz-*"))
    if not (kernels and shutil.which("qemu-system-x86_64") and shutil.which("busybox")):
        sys.exit(f"This needs QEMU and a kernel: {_INSTALL}")
    parser = argparse.ArgumentParser(prog="python -m tests.qemu", description=__doc__)
    parser.add_argument("--kernel", type=Path, default=kernels[-1], help="(%(default)s)")
    kernel = parser.parse_args().kernel
    version = kernel.name.removeprefix("vmlinuz-")
    needed = {Path("/usr"), Path(sys.base_prefix), Path(sys.prefix), ROOT}
    shares = sorted(path for path in needed if not needed & set(path.parents))
    with tempfile.TemporaryDirectory() as folder:
        initramfs = _initramfs(Path(folder), version, shares)
        command = ["qemu-system-x86_64", "-accel", "tcg", "-m", "4G", "-no-reboot", "-nodefaults"]
        command += ["-display", "none", "-serial", "stdio", "-kernel", kernel, "-initrd", initramfs]
        command += ["-append", "console=ttyS0 quiet panic=-1 mitigations=off"]
        for number, share in enumerate(shares):
            options = f"mount_tag=share{number},security_model=none,readonly=on,multidevs=remap"
            command += ["-virtfs", f"local,path={share},{options}"]
        passed = False
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, text=True, errors="replace", **streams) as guest:
            for line in guest.stdout:
                print(line, end="", flush=True)
                passed |= line.strip() == PASSED
    sys.exit(0 if passed else "The guest's checks did not pass.")


main()
