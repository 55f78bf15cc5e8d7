"""The syntax of commands, images, users, paths and addresses. Each check returns a normal form."""

import posixpath
import re
import shlex
from ipaddress import ip_address

from covey.schemas.manifest.templates import with_each_template_as, without_padding
from covey.schemas.names import check_printable
from covey.schemas.wording import closest, explained, quoted

_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*+"?|\\.""", re.DOTALL)
_SHELL_SYNTAX = re.compile(r"[|&;<>()$`*?\[\n]|(?:^|\s)[#~]|^[A-Za-z_]\w*=")
_SHELL_WORD = re.compile(
    r"(?:[!.:{]|cd|command|eval|exec|exit|export|read|set|source|trap|ulimit|umask|unset|wait)"
    r"(?:\s|\Z)"
)


def split_command(text: str) -> list[str]:
    """Its words, if quoting is all the shell syntax that it has. Otherwise a call to the shell."""
    line = without_padding(text.strip())
    if _SHELL_SYNTAX.search(_QUOTED.sub(_still_special, line)) or _SHELL_WORD.match(line):
        return ["/bin/sh", "-c", text]
    if "\xa0" in _QUOTED.sub("", line):
        raise ValueError("has a no-break space; use an ordinary one, or put it in quotes")
    try:
        return shlex.split(line)
    except ValueError:
        raise ValueError("has a quote that is never closed, or ends in a backslash") from None


def _still_special(quoted: re.Match[str]) -> str:
    """Only single quotes hide everything. shlex and the shell differ on these even if escaped."""
    return "$" if quoted[0][0] != "'" and re.search(r"[$`]|\\\n", quoted[0]) else "-"


_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_REGISTRY = re.compile(rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[0-9A-Fa-f:]+\])(?::[0-9]{{1,5}})?")
_COMPONENT = r"[a-z0-9]++(?:(?:\.|__?|-+)[a-z0-9]++)*+"
_REPOSITORY = re.compile(
    rf"{_COMPONENT}(?:/{_COMPONENT})*+(?::\w[\w.-]{{0,127}})?"
    r"(?:@(?:sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}))?",
    re.ASCII,
)
_LONGEST_IMAGE = 512
_ACCOUNT = r"\w[\w.-]{0,63}\$?"
_USER = re.compile(rf"{_ACCOUNT}(?::{_ACCOUNT})?", re.ASCII)
_HIGHEST_ID = 2**31 - 1
_LONGEST_PATH = 1024
_CAPABILITIES = re.findall(
    r"\w+",
    """ALL AUDIT_CONTROL AUDIT_READ AUDIT_WRITE BLOCK_SUSPEND BPF CHECKPOINT_RESTORE CHOWN
    DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID IPC_LOCK IPC_OWNER KILL LEASE LINUX_IMMUTABLE
    MAC_ADMIN MAC_OVERRIDE MKNOD NET_ADMIN NET_BIND_SERVICE NET_BROADCAST NET_RAW PERFMON SETFCAP
    SETGID SETPCAP SETUID SYSLOG SYS_ADMIN SYS_BOOT SYS_CHROOT SYS_MODULE SYS_NICE SYS_PACCT
    SYS_PTRACE SYS_RAWIO SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG WAKE_ALARM""",
)


def check_image(image: str) -> str:
    if len(image) <= _LONGEST_IMAGE and _is_image(image):
        return image
    if len(image) > _LONGEST_IMAGE:
        advice = f"use at most {_LONGEST_IMAGE} characters"
    elif "://" in image:
        advice = "leave out the scheme"
    elif "$" in image or "{{" in image:
        advice = "variables and templates are not filled in here"
    elif _is_image(image.lower()):
        advice = "its name must be in lower case"
    else:
        advice = "use [REGISTRY/]NAME[:TAG][@sha256:DIGEST], as in shop/web:1.4"
    raise ValueError(f"{quoted(image)} is not a valid image; {explained(image, advice)}")


def _is_image(image: str) -> bool:
    first, slash, rest = image.partition("/")
    if slash and re.search("[.:]", first):
        return bool(_REGISTRY.fullmatch(first) and _REPOSITORY.fullmatch(rest))
    return bool(_REPOSITORY.fullmatch(image))


def check_user(user: str) -> str:
    if not _USER.fullmatch(user):
        advice = 'use a name or a number, with an optional :GROUP, as in nobody or "1000:1000"'
        raise ValueError(f"{quoted(user)} is not a user; {explained(user, advice)}")
    if any(part.isdigit() and int(part) > _HIGHEST_ID for part in user.split(":")):
        raise ValueError(f"the number of a user or a group must be at most {_HIGHEST_ID}")
    return user


def check_capability(text: str) -> str:
    name = text.upper().removeprefix("CAP_")
    if name not in _CAPABILITIES:
        meant = closest(name, _CAPABILITIES)
        advice = f"did you mean {quoted(meant)}?" if meant else "use ALL, or one such as NET_ADMIN"
        raise ValueError(f"{quoted(text)} is not a Linux capability; {explained(text, advice)}")
    return name


def check_path(path: str) -> str:
    """Without repeated or trailing slashes, so that equal paths compare equal."""
    check_printable(path, "a path")
    if not path or len(path.encode()) > _LONGEST_PATH:
        raise ValueError(f"must be a path of 1 to {_LONGEST_PATH:,} bytes of printable text")
    if ".." in path.split("/"):
        raise ValueError(f'{quoted(path)} must not contain ".."; write the path that it leads to')
    if re.search(r"\{\{\s*\.", path):
        raise ValueError("templates are not filled in here; write the path itself")
    normal = posixpath.normpath(re.sub("^/+", "/", path))
    if re.match(r"~(/|$)|\$[{A-Za-z_]", normal):
        raise ValueError("~ and variables are not expanded here; write the path itself")
    return normal


def check_target(text: str) -> str:
    """Where a program finds a file or a volume."""
    if (path := check_path(text)) in ("/", "."):
        raise ValueError(f"{quoted(text)} would hide everything else; name a path such as /data")
    return path


def check_mount_path(text: str) -> str:
    if re.search(":r[ow]$", text):
        raise ValueError(
            f"{quoted(text[-3:])} would be part of the path; leave it out, and for a read-only "
            "volume add readOnly: true"
        )
    return check_target(text)


def check_host_path(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(f'{quoted(path)} is not a full path on the node; start it with "/"')
    return check_path(path)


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
