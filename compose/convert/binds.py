"""Bind mounts. A task may run on any node, where the user's own files are not."""

import os
import re
from pathlib import Path

from covey.compose.convert.contents import Contents
from covey.compose.convert.context import Context, Workload
from covey.compose.convert.names import Names, path_words
from covey.compose.convert.setting import Setting
from covey.compose.project import Project
from covey.schemas.errors import quoted
from covey.schemas.units import format_file_mode

_PLACEHOLDERS = frozenset({".gitkeep", ".gitignore", ".keep", ".empty", ".DS_Store"})
"""Files that only keep an empty directory in a repository, or that a desktop leaves."""
_FILE_NAME = re.compile(
    r"(?i)(?:\.(?:alloy|cer|cfg|cnf|conf|config|crt|css|csv|db|env|exs|hcl|hjson|htpasswd|html|ico"
    r"|ini|jar|jks|js|json[5c]?|key|lua|p12|pem|pfx|php|png|properties|pub|py|rb|sh|sock|sql"
    r"|sqlite3?|svg|template|tm?pl|toml|ts|txt|vcl|xml|ya?ml)|Caddyfile|Corefile)$"
)
_HOLDS_DATA = re.compile(r"(?i)(?:\.(?:db|sqlite3?)|acme\.json)$")


def bind_key(project: Project, path: str) -> str:
    """The same for `./data`, `data/` and the full path, wherever the project is checked out."""
    return os.path.relpath(project.directory / os.path.expanduser(path), project.directory)


class Binds:
    """Each path is treated in one way for all of its mounts, so that they all see the same."""

    def __init__(self, context: Context, contents: Contents, volume_names: Names) -> None:
        self._context, self._contents, self._volume_names = context, contents, volume_names
        self.used: dict[str, str] = {}
        """The user's choices that a mount has followed."""
        mounts: dict[str, list[Setting]] = {}
        for workload in context.workloads.values():
            for mount in workload.service["volumes"]:
                if mount["type"].text == "bind":
                    mounts.setdefault(self._key(mount), []).append(mount)
        self._ways = {key: self._decide(key, mounts[key]) for key in sorted(mounts)}

    def add(self, workload: Workload, mount: Setting) -> None:
        key, target = self._key(mount), mount["target"].text
        access = {"readOnly": True} if mount["read_only"] else {}
        match self._ways[key]:
            case "host":
                if relabel := mount["bind"]["selinux"]:
                    self._context.findings.ignore(relabel, "Covey does not relabel a node's files")
                use = {"host": mount["source"].text, "path": target}
                workload.draft.append("task.volumes", mount.holding(use | access))
            case "volume":
                top = next(
                    each
                    for each in (*map(str, reversed(Path(key).parents)), key)
                    if self._ways.get(each) == "volume" and ".." not in os.path.relpath(key, each)
                )
                name = self._volume_names.claim(self._name(top), ("bind", top), mount)
                use = {"name": name, "path": target, "shared": True}
                inside = {} if top == key else {"subPath": os.path.relpath(key, top)}
                workload.draft.append("task.volumes", mount.holding(use | inside | access))
            case "copy":
                source = Path(mount["source"].text)
                advice = f"put it in the image, or use the node's own with --bind {key}=host"
                name = self._contents.upload(self._name(key), mount.holding(str(source)), advice)
                if source.is_dir():
                    use = {"name": name, "directory": target}
                else:
                    # Only the owner keeps the right to write, or the umask would restart tasks.
                    mode = source.stat().st_mode & 0o755 | 0o400
                    use = {"name": name, "file": target, "mode": format_file_mode(mode)}
                workload.draft.append("task.secrets", mount.holding(use))
            case _:
                pass

    def _key(self, mount: Setting) -> str:
        return bind_key(self._context.project, mount["source"].text)

    def _name(self, key: str) -> str:
        return self._context.scoped(f"bind-{path_words(key)}")

    def _decide(self, key: str, mounts: list[Setting]) -> str | None:
        """copy, volume or host; or None, once it has been refused."""
        first, findings = mounts[0], self._context.findings
        source, written = Path(first["source"].text), first["x-written"].text
        try:
            if chosen := self._context.choices.binds.get(key):
                self.used[key] = chosen
                if chosen == "copy" and not (source.is_file() or source.is_dir()):
                    raise ValueError(f"{quoted(written)} does not exist, so cannot be copied")
                return chosen
            relative = [
                each for each in mounts if not each["x-written"].text.startswith(("/", "~"))
            ]
            if relative:
                return self._by_content(key, relative[0], mounts)
        except ValueError as error:
            findings.refuse(first, str(error))
            return None
        except OSError as error:
            findings.refuse(first, f"cannot read {quoted(written)}: {error.strerror}; {_ways(key)}")
            return None
        in_project = not key.startswith("..") and self._context.project.directory != Path("/")
        if written.startswith("~") or in_project:
            findings.note(
                first,
                "this is a path on the task's node, and not on this machine; "
                "to upload it, add --bind PATH=copy",
            )
        return "host"

    def _by_content(self, key: str, mount: Setting, mounts: list[Setting]) -> str:
        source, shown = Path(mount["source"].text), quoted(mount["x-written"].text)
        writer = next((each for each in mounts if not each["read_only"]), None)
        if source.is_file():
            if writer and _HOLDS_DATA.search(source.name):
                raise ValueError(
                    f"{shown} looks like data, and an uploaded file is read-only; keep it in a "
                    f"named volume, or choose with --bind {key}=copy or --bind {key}=host"
                )
            if writer:
                self._context.findings.note(
                    writer, "a bound file is uploaded, and is read-only; add :ro if that is right"
                )
            return "copy"
        if source.is_dir():
            with os.scandir(source) as entries:
                has_content = any(entry.name not in _PLACEHOLDERS for entry in entries)
            if has_content and writer:
                raise ValueError(f"{shown} has files, and is mounted writable; {_ways(key)}")
            if has_content:
                return "copy"
        elif source.exists():
            raise ValueError(f"{shown} cannot be uploaded; use the node's with --bind {key}=host")
        elif source.is_symlink() or mount["bind"]["create_host_path"].value is False:
            raise ValueError(f"{shown} does not exist; create it, or add --bind {key}=volume")
        elif any(map(_looks_like_file, (source.name, Path(mount["target"].text).name))):
            raise ValueError(
                f"{shown} does not exist, and looks like a file; create it or, if it is a "
                f"directory for data, add --bind {key}=volume"
            )
        self._context.findings.note(
            mount, f"{shown} is missing or empty here, so a shared volume takes its place"
        )
        return "volume"


def _looks_like_file(name: str) -> bool:
    return name != ".config" and _FILE_NAME.search(name) is not None


def _ways(key: str) -> str:
    return (
        f"choose --bind {key}=copy to upload it read-only, --bind {key}=volume for a shared "
        f"volume that gets none of its files, or --bind {key}=host for that path on the node"
    )
