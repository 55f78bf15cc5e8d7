"""Finds and runs the distribution's programs that the mesh is made of."""

import asyncio
import os
import shutil
import subprocess

from covey.agent.network.base import NetworkUnavailable

PACKAGES = {
    "bridge": "iproute2",
    "conntrack": "conntrack",
    "dnsmasq": "dnsmasq-base",
    "flock": "util-linux",
    "ip": "iproute2",
    "iptables": "iptables",
    "nft": "nftables",
    "ss": "iproute2",
    "wg": "wireguard-tools",
    "wireguard-go": "wireguard-go",
}
"""By program, its package in Debian and Ubuntu."""

_SYSTEM_PATH = ("/usr/local/sbin", "/usr/sbin", "/sbin", "/usr/local/bin", "/usr/bin", "/bin")


class ProgramFailed(NetworkUnavailable):
    """A program exited with an error, or did not end in time."""


def locate(name: str) -> str | None:
    """The program's path. A service's PATH often lacks /usr/sbin, so that is searched too."""
    return shutil.which(name, path=os.pathsep.join((*os.get_exec_path(), *_SYSTEM_PATH)))


def find(name: str) -> str:
    """The program's path. Raises `NetworkUnavailable`, which names the package."""
    if path := locate(name):
        return path
    raise _missing([name])


def require(*names: str) -> None:
    """Like `find`, but names all that are missing at once."""
    if missing := [name for name in names if not locate(name)]:
        raise _missing(missing)


def _missing(names: list[str]) -> NetworkUnavailable:
    packages = " ".join(dict.fromkeys(PACKAGES.get(name, name) for name in names))
    verb = "is" if len(names) == 1 else "are"
    return NetworkUnavailable(f"{', '.join(names)} {verb} missing: run `apt install {packages}`")


async def run(
    name: str, *arguments: str, stdin: str = "", check: bool = True, timeout: float = 30
) -> str:
    """Returns what the program printed. With `check`, an exit code but 0 raises `ProgramFailed`."""
    try:
        done = await asyncio.to_thread(
            subprocess.run,
            [find(name), *arguments],
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            env={**os.environ, "LC_ALL": "C"},
        )
    except subprocess.TimeoutExpired:
        raise ProgramFailed(f"{name} did not end within {timeout:g} s") from None
    except OSError as error:
        raise ProgramFailed(f"{name} cannot be run: {error.strerror}") from None
    if check and done.returncode:
        said = " ".join(done.stderr.split())[:400] or f"exit code {done.returncode}"
        raise ProgramFailed(f"{name} failed: {said}")
    return done.stdout
