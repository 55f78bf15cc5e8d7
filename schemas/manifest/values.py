"""Checks of single values, such as images, paths and signals. Each returns a normal form."""

import posixpath
import re
import shlex
from datetime import timedelta
from ipaddress import ip_address
from signal import Signals

from covey.schemas.errors import closest, explained, one_of, quoted, suggest
from covey.schemas.manifest.limits import MAX_SIZE, MAX_SPEC_BYTES, MIN_SIZE
from covey.schemas.manifest.templates import with_each_template_as, without_padding
from covey.schemas.names import check_printable
from covey.schemas.units import format_size, parse_size

# The patterns are not compiled here: every process imports this, and few read a manifest.
_QUOTED = r"""(?s)'[^']*'|"(?:[^"\\]|\\.)*+"?|\\."""
_SHELL_SYNTAX = r"[|&;<>()$`*?\[\n]|(?:^|\s)[#~]|^[A-Za-z_]\w*="
_SHELL_WORD = (
    r"(?:[!.:{]|cd|command|eval|exec|exit|export|read|set|source|trap|ulimit|umask|unset|wait)"
    r"(?:\s|\Z)"
)

_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_REGISTRY = rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[0-9A-Fa-f:]+\])(?::[0-9]{{1,5}})?"
_COMPONENT = r"[a-z0-9]++(?:(?:\.|__?|-+)[a-z0-9]++)*+"
_REPOSITORY = (
    rf"(?a){_COMPONENT}(?:/{_COMPONENT})*+(?::\w[\w.-]{{0,127}})?"
    r"(?:@(?:sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}))?"
)
_LONGEST_IMAGE = 512
ACCOUNT = r"\w[\w.-]{0,63}\$?"
_USER = rf"(?a){ACCOUNT}(?::{ACCOUNT})?"
_HIGHEST_ID = 2**31 - 1
_LONGEST_PATH = 1024
_CAPABILITIES = """
    ALL AUDIT_CONTROL AUDIT_READ AUDIT_WRITE BLOCK_SUSPEND BPF CHECKPOINT_RESTORE CHOWN
    DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID IPC_LOCK IPC_OWNER KILL LEASE LINUX_IMMUTABLE
    MAC_ADMIN MAC_OVERRIDE MKNOD NET_ADMIN NET_BIND_SERVICE NET_BROADCAST NET_RAW PERFMON SETFCAP
    SETGID SETPCAP SETUID SYSLOG SYS_ADMIN SYS_BOOT SYS_CHROOT SYS_MODULE SYS_NICE SYS_PACCT
    SYS_PTRACE SYS_RAWIO SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG WAKE_ALARM
""".split()  # noqa: SIM905

_LONGEST_HOSTNAME = 63
_HOSTNAME = r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?"

_LEAST_LIKELY_MEBIBYTES = 32
"""A smaller bare number may as well have been meant as Gi."""
COMMON_SIGNALS = ("TERM", "INT", "QUIT", "HUP", "KILL", "USR1", "USR2", "WINCH", "ABRT", "ALRM")
# Those that report a fault, or that suspend or resume a program, cannot ask it to stop.
_RARE_SIGNALS = ("PWR", "PIPE", "IO", "URG", "PROF", "VTALRM", "XCPU", "XFSZ")
_REAL_TIME_SIGNALS = (
    "RTMIN",
    *(f"RTMIN+{n}" for n in range(1, 16)),
    *(f"RTMAX-{n}" for n in range(14, 0, -1)),
    "RTMAX",
)
# Other numbers differ between systems.
_SIGNAL_NUMBERS = {
    "1": "HUP",
    "2": "INT",
    "3": "QUIT",
    "6": "ABRT",
    "9": "KILL",
    "14": "ALRM",
    "15": "TERM",
    **{str(number): name for number, name in enumerate(_REAL_TIME_SIGNALS, 34)},
}


def split_command(text: str) -> list[str]:
    """Its words, if quoting is all the shell syntax that it has. Otherwise a call to the shell."""
    if len(text) > MAX_SPEC_BYTES:
        raise ValueError(f"is longer than the limit of {MAX_SPEC_BYTES:,} characters")
    line = without_padding(text.strip())
    unquoted = re.sub(_QUOTED, _still_special, line)
    if re.search(_SHELL_SYNTAX, unquoted) or re.match(_SHELL_WORD, line):
        return ["/bin/sh", "-c", text]
    if "\xa0" in re.sub(_QUOTED, "", line):
        raise ValueError("has a no-break space; use an ordinary one, or put it in quotes")
    try:
        return shlex.split(line)
    except ValueError:
        raise ValueError("has a quote that is never closed, or ends in a backslash") from None


def _still_special(quoted: re.Match[str]) -> str:
    """Only single quotes hide everything. shlex and the shell differ on these even if escaped."""
    return "$" if quoted[0][0] != "'" and re.search(r"[$`]|\\\n", quoted[0]) else "-"


def check_command(words: tuple[str, ...]) -> tuple[str, ...]:
    if not words or not words[0].strip():
        raise ValueError("must name a program to run")
    return words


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
        return bool(re.fullmatch(_REGISTRY, first) and re.fullmatch(_REPOSITORY, rest))
    return bool(re.fullmatch(_REPOSITORY, image))


def check_user(user: str) -> str:
    if not re.fullmatch(_USER, user):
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
    if len(shortest) > _LONGEST_HOSTNAME or not re.fullmatch(_HOSTNAME, shortest):
        advice = (
            f"use up to {_LONGEST_HOSTNAME} letters, digits and . _ -, starting and ending with a "
            "letter or digit, and templates such as {{.Task.Slot}}"
        )
        raise ValueError(f"{quoted(text)} is not a host name; {explained(text, advice)}")
    return text


def check_http_path(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(f'{quoted(path)} is not a path; start it with "/", as in /healthz')
    if not re.fullmatch("[!-~]+", path):
        advice = explained(path, "percent-encode the rest, as in %20")
        raise ValueError(f"must be ASCII without spaces; {advice}")
    return path


def check_signal(text: str) -> str:
    name = _SIGNAL_NUMBERS.get(text) or text.upper().removeprefix("SIG")
    if name not in (*COMMON_SIGNALS, *_RARE_SIGNALS, *_REAL_TIME_SIGNALS):
        if name.startswith("RTM"):
            advice = "use SIGRTMIN to SIGRTMIN+15, or SIGRTMAX-14 to SIGRTMAX"
            raise ValueError(f"{quoted(text)} is not a real-time signal; {advice}")
        choices = [f"SIG{known}" for known in (*COMMON_SIGNALS, "PWR")]
        is_another = f"SIG{name}" in Signals.__members__
        advice = f"use {one_of(choices)}" if is_another else suggest(f"SIG{name}", choices)
        raise ValueError(f"{quoted(text)} is not a signal that can stop a task; {advice}")
    return f"SIG{name}"


def check_not_zero(duration: timedelta) -> timedelta:
    if not duration:
        raise ValueError("must be at least 1ms")
    return duration


def read_whole_number(text: str) -> int:
    if not (found := re.fullmatch(r"([+-]?[0-9]+)(?:\.0+)?", text.strip())):
        raise ValueError(f"{quoted(text)} is not a whole number")
    if len(found[1]) > 30:
        raise ValueError(f"{quoted(text)} is too large")
    return int(found[1])


def read_size(text: str) -> int:
    """It takes the text, since the advice depends on whether that has a unit."""
    size = parse_size(text)
    if 0 < size < MIN_SIZE:
        if text == str(size) and size >= _LEAST_LIKELY_MEBIBYTES:
            advice = f"did you mean {quoted(f'{size}Mi')}?"
        else:
            advice = "write it as in 512Mi or 2Gi"
        raise ValueError(f"{size} bytes is below the minimum of {format_size(MIN_SIZE)}; {advice}")
    if size > MAX_SIZE:
        raise ValueError(f"must be at most {format_size(MAX_SIZE)}")
    return size
