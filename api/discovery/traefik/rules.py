"""Which hosts a Traefik router's rule can match."""

import re

Hosts = frozenset[str] | None
"""None if it is not limited to hosts that it names."""

_STRING = r"""(?:`[^`]*`|"[^"\\]*")"""
_TOKEN = re.compile(rf" *(&&|\|\||[!()]|[A-Za-z]+\( *{_STRING}(?: *, *{_STRING})* *\)) *")
_ONE_HOST = re.compile(r"""host(?:sni)?\( *[`"]([a-z0-9_-]+(?:\.[a-z0-9_-]+)*)\.?[`"] *\)""")


def hosts_of(rule: str) -> Hosts:
    """A rule that is not fully understood counts as matching any host."""
    if _TOKEN.sub("", rule):
        return None
    tokens: list[str] = _TOKEN.findall(rule)[::-1]
    try:
        hosts = _either(tokens)
    except (IndexError, ValueError, RecursionError):
        return None
    return None if tokens else hosts


def _either(tokens: list[str]) -> Hosts:
    hosts = _both(tokens)
    while _take(tokens, "||"):
        more = _both(tokens)
        hosts = None if hosts is None or more is None else hosts | more
    return hosts


def _both(tokens: list[str]) -> Hosts:
    hosts = _term(tokens)
    while _take(tokens, "&&"):
        more = _term(tokens)
        hosts = hosts or more
    return hosts


def _term(tokens: list[str]) -> Hosts:
    if _take(tokens, "!"):
        _term(tokens)
        return None
    if _take(tokens, "("):
        hosts = _either(tokens)
        if not _take(tokens, ")"):
            raise ValueError("a bracket is left open")
        return hosts
    if not (matcher := tokens.pop())[0].isalpha():
        raise ValueError("a matcher is missing")
    found = _ONE_HOST.fullmatch(matcher.lower())
    return frozenset([found[1]]) if found else None


def _take(tokens: list[str], token: str) -> bool:
    return tokens[-1:] == [token] and bool(tokens.pop())
