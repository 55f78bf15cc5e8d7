"""Lets what the mesh's table has admitted past Docker's rules and a host firewall's.

An accept in one table does not undo a drop in another, so iptables needs rules of its own.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from covey.agent.network.mesh import programs
from covey.agent.network.mesh.layout import PASS, PREFIX

_ACCEPT = f"-m comment --comment {PREFIX} -j ACCEPT"
_RULES = (
    f"INPUT -m mark --mark {PASS:#x} {_ACCEPT}",
    f"FORWARD -i {PREFIX}+ -m mark --mark {PASS:#x}/{PASS:#x} {_ACCEPT}",
    f"FORWARD -o {PREFIX}+ -m mark --mark {PASS:#x}/{PASS:#x} {_ACCEPT}",
)
_USERS_FIRST = "FORWARD -j DOCKER-USER"
"""What an operator has forbidden containers there holds for tasks too."""
_BRIDGE = re.compile(r"^-A \S+ -o ([\w.@-]{1,15}) -j DOCKER$", re.ASCII | re.MULTILINE)


def corrections(listing: str, *, wanted: bool = True) -> Iterator[str]:
    """The commands that put the rules ahead of any that may drop, given what `iptables -S` prints.

    Where nothing can be dropped, no table is made.
    """
    lines = listing.splitlines()
    for chain in ("INPUT", "FORWARD"):
        rules = [line[3:] for line in lines if line.startswith(f"-A {chain} ")]
        own = [rule for rule in _RULES if rule.startswith(chain)]
        others = [rule for rule in rules if rule not in own]
        if not wanted:
            yield from (f"-D {rule}" for rule in rules if rule in own)
        elif others or f"-P {chain} DROP" in lines:
            start = rules.index(_USERS_FIRST) + 1 if _USERS_FIRST in rules else 0
            for rule in own:
                if rule not in rules[start:]:
                    yield f"-I {chain} {start + 1}{rule.removeprefix(chain)}"
            # An Engine can add its jump between the listing and an insertion. A deletion takes the
            # first match, and comes last so that the chain always has the rule.
            yield from (f"-D {rule}" for rule in rules[:start] if rule in own)


def legacy_in_use() -> bool:
    """Nothing announces a change to its rules, so they must be read again and again."""
    with suppress(OSError):
        return "filter" in Path("/proc/net/ip_tables_names").read_text().split()
    return False


def _variants() -> list[str]:
    """Both can have rules at once. Running the legacy one would load its modules."""
    names = ["iptables-nft", *["iptables-legacy"] * legacy_in_use()]
    return [name for name in names if programs.locate(name)] or [
        name for name in ["iptables"] if programs.locate(name)
    ]


async def sync(*, wanted: bool = True) -> tuple[bool, set[str]]:
    """Returns whether a rule was missing, and the bridges that Docker has rules for."""
    corrected, bridges = False, set[str]()
    for program in _variants():
        # It refuses to list a table that nft has written in a way that it does not know.
        listing = await programs.run(program, "-w", "5", "-S", check=False)
        bridges.update(_BRIDGE.findall(listing))
        for command in corrections(listing, wanted=wanted):
            await programs.run(program, "-w", "5", *command.split())
            corrected = True
    return corrected, bridges
