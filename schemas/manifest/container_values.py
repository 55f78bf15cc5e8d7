"""Checks of the single values that only containers have. Each returns a normal form."""

import json
import re

from covey.schemas.errors import quoted, suggest
from covey.schemas.manifest import values
from covey.schemas.manifest.limits import MAX_SIZE
from covey.schemas.names import check_printable
from covey.schemas.units import format_size

_PAGE = 4096
# The Engine also takes bind, remount and the propagation flags, which make no sense for a tmpfs.
_TMPFS_FLAGS = """
    ro rw exec noexec suid nosuid dev nodev sync async dirsync atime noatime diratime nodiratime
    relatime norelatime strictatime nostrictatime
""".split()  # noqa: SIM905
_TMPFS_SETTING = r"[ug]id=[0-9]{1,10}|nr_(inodes|blocks)=[0-9]{1,12}[kmg]?|size=[1-9][0-9]?0?%"
_ULIMITS = """
    core cpu data fsize locks memlock msgqueue nice nofile nproc rss rtprio rttime sigpending stack
""".split()  # noqa: SIM905
_IPC_SYSCTL = r"kernel\.(msg(max|mnb|mni)|sem|shm(all|max|mni|_rmid_forced))|fs\.mqueue\.\w+"
_NETWORK_SYSCTL = r"net(\.[\w-]+)+"
_RESERVED_LABELS = ("covey.", "com.docker.")
_SECURITY_OPTIONS = {
    "no-new-privileges": ("true|false", "no-new-privileges"),
    "apparmor": (r"[!-~]+", "apparmor=PROFILE"),
    "label": (
        r"disable|(user|role|type|level|filetype):[!-~]+",
        "label=disable or label=type:TYPE",
    ),
    "seccomp": (
        r"unconfined|builtin|\{.*",
        "seccomp=unconfined, or a profile's JSON, not its path",
    ),
    "systempaths": ("unconfined", "systempaths=unconfined"),
    "writable-cgroups": ("true|false", "writable-cgroups=true"),
}
"""By name, the pattern of the value and an example."""


def check_small_size(size: int) -> int:
    """Zero would mean no limit to a tmpfs, and a bare `64` was hardly meant as bytes."""
    if not _PAGE <= size <= MAX_SIZE:
        bounds = f"{format_size(_PAGE)} to {format_size(MAX_SIZE)}"
        raise ValueError(f"must be from {bounds}, not {size} bytes; write it as in 64Mi")
    return size


def check_tmpfs_path(text: str) -> str:
    if text in _TMPFS_FLAGS or re.match(r"\w+=", text):
        advice = "inside [ ], put quotes around an entry with a comma"
        raise ValueError(f"{quoted(text)} is an option and not a path; {advice}")
    if not text.startswith("/"):
        raise ValueError(f'{quoted(text)} is not a full path; start it with "/", as in /tmp')
    if ":" in text:
        raise ValueError(f"{quoted(text)} has a colon; put what follows it under options")
    return values.check_target(text)


def check_directory_mode(text: str) -> str:
    """Always octal, as mount reads it."""
    if not (found := re.fullmatch("(?:0[oO]?)?([0-7]{1,4})", text.strip())):
        raise ValueError(f'{quoted(text)} is not a mode; write it in octal, as in "1777" or "0700"')
    return found[1].zfill(4)


def split_options(text: str) -> list[str]:
    return [option for option in map(str.strip, text.split(",")) if option]


def check_tmpfs_option(text: str) -> str:
    if text in _TMPFS_FLAGS or re.fullmatch(_TMPFS_SETTING, text):
        return text
    name = text.partition("=")[0]
    advice = "use one such as exec, ro, uid=1000 or gid=1000"
    advice = f"write {name} as a field of its own" if name in ("size", "mode") else advice
    raise ValueError(f"{quoted(text)} is not an option of a tmpfs; {advice}")


def check_ulimit_name(name: str) -> str:
    if name not in _ULIMITS:
        raise ValueError(f"{quoted(name)} is not a ulimit; {suggest(name, _ULIMITS)}")
    return name


def check_device_path(text: str) -> str:
    if not text.startswith("/"):
        raise ValueError(f"{quoted(text)} is not the path of a device; write one such as /dev/fuse")
    return values.check_target(text)


def check_device_permissions(text: str) -> str:
    if not re.fullmatch("[rwm]{1,3}", text):
        raise ValueError(f"{quoted(text)} is not a device's permissions; use r, rw or rwm")
    return "".join(letter for letter in "rwm" if letter in text)


def check_log_driver(text: str) -> str:
    if not re.fullmatch(r"(?a)\w[\w./:@-]{0,254}", text):
        raise ValueError(f"{quoted(text)} is not a logging driver; use one such as local or syslog")
    return text


def read_log_size(text: str) -> int:
    """To the Engine's log drivers, every unit is a power of 1000."""
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,15})?) ?([kmgtp]?)i?b?", text.lower())
    size = int(float(found[1]) * 1000 ** " kmgtp".index(found[2] or " ")) if found else 0
    if not size:
        raise ValueError(f"{quoted(text)} is not a log's size; write it as in 10m")
    return size


def check_label_name(name: str) -> str:
    check_printable(name, "a label's name")
    if not name or re.search(r"[=\s]", name):
        raise ValueError(f'{quoted(name)} is not a label\'s name; use one without spaces or "="')
    for prefix in _RESERVED_LABELS:
        if name.lower().startswith(prefix):
            raise ValueError(f"labels that start with {quoted(prefix)} are reserved; use another")
    return name


def check_sysctl_name(name: str) -> str:
    if not re.fullmatch(f"{_IPC_SYSCTL}|{_NETWORK_SYSCTL}", name, re.ASCII):
        raise ValueError(
            f"{quoted(name)} is not a sysctl that a container has its own of; use net.*, "
            "fs.mqueue.*, kernel.shm*, kernel.msg* or kernel.sem, and set any other on the node"
        )
    link = re.match(r"net\.\w+\.(?:conf|neigh)\.([^.]+)\.", name)
    if link and link[1] not in ("all", "default", "lo"):
        advice = "write default in its place, which applies to links that come later"
        raise ValueError(f"a container has no link {quoted(link[1])} when it starts; {advice}")
    return name


def check_sysctl_value(text: str) -> str:
    if not re.fullmatch(r"[\t -~]{1,1024}", text) or not text.strip():
        raise ValueError("must be one line of 1 to 1,024 ASCII characters")
    return " ".join(text.split())


def check_security_option(text: str) -> str:
    """As `NAME=VALUE`. Docker also takes a colon there, and one name with no value."""
    name, *rest = re.split("[=:]", text.strip(), maxsplit=1)
    if name not in _SECURITY_OPTIONS:
        advice = suggest(name, _SECURITY_OPTIONS)
        raise ValueError(f"{quoted(text)} is not a security option; {advice}")
    pattern, example = _SECURITY_OPTIONS[name]
    value = rest[0] if rest else "true" if pattern == "true|false" else ""
    if not re.fullmatch(pattern, value, re.DOTALL):
        raise ValueError(f"{quoted(text)} is not a security option; write {example}")
    if name == "seccomp" and value.startswith("{"):
        try:
            value = json.dumps(json.loads(value), separators=(",", ":"))
        except (ValueError, RecursionError) as error:
            raise ValueError(f"the seccomp profile is not JSON: {error}") from None
    return f"{name}={value}"


def check_group(text: str) -> str:
    if not re.fullmatch(values.ACCOUNT, text, re.ASCII):
        raise ValueError(
            f"{quoted(text)} is not a group; use a name or a number, as in video or 44"
        )
    return values.check_user(text)
