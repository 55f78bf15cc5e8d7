"""What a host firewall does with a packet, from the JSON that `nft` lists. No I/O.

In nftables a drop in any table is final, so Covey's own table cannot overrule another's.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from ipaddress import IPv4Address, ip_network
from typing import Any, Literal

Packet = Mapping[str, object]
"""By the name that nftables has for it, such as `iifname` or `dport`, each known property."""

_ALIASES = {"iif": "iifname", "oif": "oifname", "protocol": "l4proto"}
_VERDICTS = ("accept", "drop", "reject", "return", "jump", "goto", "queue")
_HARMLESS = ("counter", "log", "comment", "continue", "mangle")
_DEEPEST = 16


class _Unknown(Exception):
    """The rule depends on something that is not known of the packet."""


class Ruleset:
    """One table."""

    def __init__(self, listed: Iterable[Mapping[str, Any]]) -> None:
        self._rules: dict[str, list[list[dict[str, Any]]]] = {}
        self._sets: dict[str, list[Any]] = {}
        for entry in listed:
            if rule := entry.get("rule"):
                self._rules.setdefault(rule["chain"], []).append(rule["expr"])
            elif named := entry.get("set") or entry.get("map"):
                self._sets[f"@{named['name']}"] = named.get("elem", [])
        self._unsure = False

    def drops(self, chain: str, policy: str, packet: Packet) -> Literal["yes", "no", "perhaps"]:
        """`perhaps` if it does, unless a rule that is not understood lets the packet through."""
        self._unsure = False
        if (self._walk(chain, packet, 0) or policy) not in ("drop", "reject"):
            return "no"
        return "perhaps" if self._unsure else "yes"

    def _walk(self, chain: str, packet: Packet, depth: int) -> str | None:
        """The final verdict, or None if the packet returns from the chain."""
        for rule in self._rules.get(chain, ()) if depth < _DEEPEST else ():
            try:
                verdict, target = self._verdict(rule, packet)
            except _Unknown:
                self._unsure |= not {"drop", "reject"} & rule[-1].keys()
                continue
            if verdict in ("jump", "goto"):
                inner = self._walk(target["target"], packet, depth + 1)
                if inner or verdict == "goto":
                    return inner
            elif verdict:
                return None if verdict == "return" else verdict
        return None

    def _verdict(self, rule: list[dict[str, Any]], packet: Packet) -> tuple[str | None, Any]:
        understood = True
        for statement in rule:
            [(kind, body)] = statement.items()
            if kind == "vmap":
                value = _value(body["key"], packet)
                found = (v for key, v in self._elements(body["data"]) if self._has(key, value))
                [(kind, body)] = next(found, {"continue": None}).items()
            if kind == "match":
                try:
                    if not self._matches(body, packet):
                        return None, None
                except _Unknown:
                    understood = False  # A later match may still rule the packet out.
            elif kind in _VERDICTS:
                if not understood:
                    raise _Unknown
                return kind, body
            elif kind not in _HARMLESS:
                understood = False
        return None, None

    def _matches(self, match: Any, packet: Packet) -> bool:
        if match["op"] not in ("==", "!=", "in"):
            raise _Unknown
        value = _value(match["left"], packet)
        return value is not None and self._has(match["right"], value) != (match["op"] == "!=")

    def _elements(self, given: Any) -> list[Any]:
        return self._sets.get(given, []) if isinstance(given, str) else given["set"]

    def _has(self, pattern: Any, value: Any) -> bool:
        match pattern:
            case {"elem": {"val": inner}}:
                return self._has(inner, value)
            case {"set": several} | [*several]:
                return any(self._has(each, value) for each in several)
            case {"prefix": {"addr": address, "len": length}} if isinstance(value, IPv4Address):
                return value in ip_network((address, length), strict=False)
            case {"range": [low, high]}:
                with suppress(TypeError, ValueError):
                    return type(value)(low) <= value <= type(value)(high)
            case str() if pattern in self._sets:
                return self._has(self._sets[pattern], value)
            case str() if pattern.endswith("*"):
                return str(value).startswith(pattern[:-1])
            case str() | int():
                return str(pattern) == str(value)
            case _:
                pass
        raise _Unknown


def _value(expression: Any, packet: Packet) -> object:
    """None if the packet has no such header."""
    match expression:
        case {"payload": {"protocol": str(header), "field": str(name)}}:
            if header not in ("ip", "th", packet["l4proto"]):
                return None
        case {"meta": {"key": str(name)}} | {"ct": {"key": str(name)}}:
            pass
        case {"&": [inner, int(mask)]} if isinstance(masked := _value(inner, packet), int):
            return masked & mask
        case _:
            raise _Unknown
    if (value := packet.get(_ALIASES.get(name, name))) is None:
        raise _Unknown
    return value
