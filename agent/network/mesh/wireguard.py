"""The WireGuard link: the kernel's, or else that of a detached wireguard-go."""

import base64
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from nacl.bindings import crypto_scalarmult_base

from covey.agent.network.base import NetworkUnavailable
from covey.agent.network.mesh import programs
from covey.agent.network.mesh.daemons import Daemon
from covey.agent.network.mesh.host import batch
from covey.agent.network.mesh.layout import WIREGUARD, Remote
from covey.agent.network.mesh.routes import Found
from covey.common.files import replace_file

_SOCKET = Path(f"/var/run/wireguard/{WIREGUARD}.sock")
_KEEPALIVE = "25"
"""With it a node that has restarted shakes hands at once, where its peers would wait 15 s."""
_PEERS_AT_ONCE = 500


def _remove_socket() -> None:
    """A wireguard-go that is killed leaves it, and `wg` would ask there even of a kernel's link."""
    with suppress(OSError):
        _SOCKET.unlink(missing_ok=True)
        _SOCKET.parent.rmdir()


def load_key(path: Path) -> bytes:
    """The private key, which is made if there is none."""
    with suppress(FileNotFoundError, ValueError):
        if len(key := base64.b64decode(path.read_bytes())) == 32:
            return key
    key = os.urandom(32)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    replace_file(path, base64.b64encode(key), sync=True)
    return key


def peer_changes(
    dump: Iterable[str], remotes: Iterable[Remote], port: int, given: Mapping[str, str]
) -> tuple[list[list[str]], dict[str, str]]:
    """The arguments of `wg set` for each peer that differs, and the endpoints that are then given.

    An endpoint that has been `given` is not set again: WireGuard may have learnt a better one.
    """
    found = {fields[0]: fields for fields in map(str.split, dump)}
    wanted = {remote.public_key: remote for remote in remotes if remote.public_key}
    changes = [["peer", key, "remove"] for key in found if key not in wanted]
    endpoints: dict[str, str] = {}
    for key, remote in wanted.items():
        fields, arguments = found.get(key), list[str]()
        if not fields or (fields[3], fields[7]) != (remote.subnet, _KEEPALIVE):
            arguments += ["allowed-ips", remote.subnet, "persistent-keepalive", _KEEPALIVE]
        if address := remote.address:
            endpoints[key] = f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
            if not fields or fields[2] == "(none)" or given.get(key) != endpoints[key]:
                arguments += ["endpoint", endpoints[key]]
        if arguments:
            changes.append(["peer", key, *arguments])
    return changes, endpoints


class WireGuard:
    def __init__(self, key: bytes) -> None:
        self._key = key
        self.public_key = base64.b64encode(crypto_scalarmult_base(key)).decode()
        self.kind: Literal["kernel", "wireguard-go"] | None = None
        self._daemon = Daemon("wireguard-go")
        self._endpoints: dict[str, str] = {}

    async def create(self, link: Found | None) -> bool:
        """Have the link exist. Returns whether it had to be made."""
        programs.find("wg")
        if link and link.get("linkinfo", {}).get("info_kind") == "wireguard":
            self.kind = "kernel"
            return False
        if link and (self._daemon.pid or await self._answers()):
            self.kind = "wireguard-go"
            return False
        await self.remove(link)
        with suppress(programs.ProgramFailed):
            await batch([f"link add {WIREGUARD} type wireguard"])
            self.kind = "kernel"
            return True
        if not programs.locate("wireguard-go"):
            raise NetworkUnavailable(
                "the kernel has no WireGuard, and wireguard-go is missing: "
                "run `apt install wireguard-go`"
            )
        await self._daemon.start("--foreground", WIREGUARD)
        try:
            await self._daemon.wait_until(_SOCKET.exists)
        except programs.ProgramFailed as error:
            if "create TUN device" not in str(error):
                raise
            raise NetworkUnavailable(
                "the kernel has no WireGuard, and wireguard-go cannot use /dev/net/tun "
                f"({str(error).rpartition(': ')[2]}): load the module wireguard or tun, "
                "or under Kubernetes set agent.privilegedKeeper and delete the keeper's pod"
            ) from None
        self.kind = "wireguard-go"
        return True

    async def _answers(self) -> bool:
        return bool(await programs.run("wg", "show", WIREGUARD, "listen-port", check=False))

    async def configure(self, port: int, remotes: Iterable[Remote]) -> bool:
        """Returns whether anything differed. Sessions with the other peers go on."""
        try:
            dump = await programs.run("wg", "show", WIREGUARD, "dump", timeout=5)
        except programs.ProgramFailed:
            await self._daemon.stop()  # It is stuck, or has lost its socket. The link goes with it.
            raise
        own, *peers = dump.splitlines()
        if differs := own.split()[1:3] != [self.public_key, str(port)]:
            key = base64.b64encode(self._key).decode()
            settings = ("private-key", "/dev/stdin", "listen-port", str(port))
            try:
                await programs.run("wg", "set", WIREGUARD, *settings, stdin=key)
            except programs.ProgramFailed as error:
                raise NetworkUnavailable(
                    f"WireGuard cannot listen on {port}/udp ({error}): "
                    "free that port, or set the allocator's COVEY_NETWORK_PORT"
                ) from None
        changes, endpoints = peer_changes(peers, remotes, port, self._endpoints)
        for start in range(0, len(changes), _PEERS_AT_ONCE):
            words = (word for peer in changes[start : start + _PEERS_AT_ONCE] for word in peer)
            await programs.run("wg", "set", WIREGUARD, *words)
        self._endpoints = endpoints
        return differs or bool(changes)

    async def remove(self, link: Found | None) -> None:
        await self._daemon.stop()
        if link:
            await batch([f"link delete {WIREGUARD}"], check=False)
        _remove_socket()
        self.kind = None
