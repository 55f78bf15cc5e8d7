"""The rules for a port's address and a container's host name."""

import re
from ipaddress import ip_address

from covey.schemas.manifest.templates import with_each_template_as
from covey.schemas.wording import explained, quoted

_LONGEST_HOSTNAME = 63
_HOSTNAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?")


def check_address(text: str) -> str:
    """In its shortest form, so that equal addresses compare equal."""
    try:
        address = ip_address(text[1:-1] if text.startswith("[") and text.endswith("]") else text)
    except ValueError:
        if re.fullmatch(r"([0-9.]+|\[.*\]):[0-9]+", text):
            advice = "put the port's number under host"
        elif "{{" in text:
            advice = "templates are not filled in here; leave it out for the node's address"
        else:
            advice = "use one such as 127.0.0.1, or 0.0.0.0 for all of the node's"
        advice = explained(text, advice)
        raise ValueError(f"{quoted(text)} is not an IP address; {advice}") from None
    if address.is_multicast or "%" in text:
        raise ValueError(f"a port cannot be published on {quoted(text)}; use one of the node's")
    return str(address)


def check_hostname(text: str) -> str:
    shortest = with_each_template_as(text, "1")
    if len(shortest) > _LONGEST_HOSTNAME or not _HOSTNAME.fullmatch(shortest):
        advice = (
            f"use up to {_LONGEST_HOSTNAME} letters, digits and . _ -, starting and ending with a "
            "letter or digit, and templates such as {{.Task.Slot}}"
        )
        raise ValueError(f"{quoted(text)} is not a host name; {explained(text, advice)}")
    return text
