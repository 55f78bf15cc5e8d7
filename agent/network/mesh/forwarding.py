"""Turns on forwarding link by link, on a node that is not a router.

`ip_forward` is left alone. Docker sets its FORWARD policy to DROP only if it turns that on itself,
and the mesh can go on dropping what the node would not have forwarded.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from covey.agent.network.mesh.host import Host, get_sysctl, set_sysctl
from covey.common.files import write_private


def _forwarding(link: str) -> str:
    return f"ipv4/conf/{link}/forwarding"


class Forwarding:
    def __init__(self, directory: Path) -> None:
        self._file = directory / "forwarding"
        self.opened: set[str] = set()
        """The links that forward only for the mesh's sake."""
        with suppress(OSError):
            self.opened = set(self._file.read_text().split())

    def choose(self, host: Host) -> None:
        """Note which links to open. Their rules are to be in place before `open` is called."""
        chosen = set[str]()
        if get_sysctl("ipv4/ip_forward") == "0":
            # One that has lost its address still forwards.
            chosen = self.opened.intersection(host.links)
            chosen.update(n for n in host.other_links if get_sysctl(_forwarding(n)) == "0")
        if chosen != self.opened:
            write_private(self._file, " ".join(sorted(chosen)))
            self.opened = chosen

    def open(self) -> None:
        for link in self.opened:
            set_sysctl(_forwarding(link), "1")

    def restore(self, links: Iterable[str]) -> None:
        if get_sysctl("ipv4/ip_forward") == "0":
            for link in self.opened.intersection(links):
                set_sysctl(_forwarding(link), "0")
        self._file.unlink(missing_ok=True)
        self.opened = set()
