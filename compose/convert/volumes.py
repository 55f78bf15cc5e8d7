"""Named and anonymous volumes, and tmpfs."""

import re
from pathlib import PurePosixPath
from typing import Any

from covey.compose.convert.binds import Binds
from covey.compose.convert.contents import Contents
from covey.compose.convert.context import EXTENSION, Context, Workload
from covey.compose.convert.images import data_directory
from covey.compose.convert.names import Names, path_words
from covey.compose.convert.program import size_of
from covey.compose.convert.setting import Setting
from covey.compose.convert.templates import has_template
from covey.compose.convert.volumes_from import inherited_mounts
from covey.schemas.errors import quoted
from covey.schemas.units import format_file_mode

_INSTEAD = "leave it out for a volume on one node, or mount the storage on the nodes and bind it"


class Volumes:
    def __init__(self, context: Context, contents: Contents) -> None:
        self._context, self._findings = context, context.findings
        self._names = Names(context.findings)
        self.binds = Binds(context, contents, self._names)

    def add(self, workload: Workload) -> None:
        service = workload.service
        for entry in sorted(service["tmpfs"], key=lambda each: each.text):
            workload.draft.append("task.tmpfs", entry)
        own_names = Names(self._findings)
        mounts = [*service["volumes"], *inherited_mounts(self._context, service)]
        mounts += self._image_volumes(workload, mounts)
        # The programs of a task would share an own volume of one name.
        prefix = f"{workload.name}-" if service.key in self._context.mains else ""
        for mount in sorted(mounts, key=lambda each: each["target"].text):
            kind, target = mount["type"], mount["target"].text
            if has_template(target) or has_template(mount["source"].text):
                self._findings.refuse(mount, "a path cannot hold a template; write the path itself")
            elif kind.text == "bind":
                self.binds.add(workload, mount)
            elif kind.text == "tmpfs":
                workload.draft.append("task.tmpfs", mount.holding(_tmpfs(mount)))
            elif kind.text != "volume":
                self._findings.refuse(kind, "Covey mounts only a volume, a bind or a tmpfs")
            elif mount["source"]:
                self._add_named(workload, mount)
            else:
                name = own_names.claim(f"{prefix}anonymous-{path_words(target)}", target, mount)
                self._add_own(workload, mount, name)

    def _image_volumes(self, workload: Workload, mounts: list[Setting]) -> list[Setting]:
        """An anonymous volume for a database that has no other place for its data."""
        service = workload.service
        path = data_directory(service)
        if not path or workload.is_job or service[EXTENSION]["task"]["volumes"].given:
            return []
        data = PurePosixPath(service["environment"]["PGDATA"].text or path)
        taken = [each["target"].text for each in mounts if not each["read_only"]]
        taken += [each.text.partition(":")[0] for each in service["tmpfs"]]
        covered = any(
            data.is_relative_to(t) or PurePosixPath(t).is_relative_to(path) for t in taken
        )
        if covered or not data.is_relative_to(path):
            return []
        self._findings.note(
            service["image"],
            "no volume holds this database's data, so each slot gets its own, which ties it to a "
            "node; mount a named volume to keep the data through a rename, or a tmpfs to drop it",
        )
        return [service["image"].holding({"type": "volume", "target": path})]

    def _add_own(self, workload: Workload, mount: Setting, name: str) -> None:
        if not workload.is_job:
            _mount(workload, mount, {"name": name})
        elif workload.service["read_only"]:
            tmpfs = {"path": mount["target"].text, "options": ["exec"]}
            workload.draft.append("task.tmpfs", mount.holding(tmpfs))
        else:
            self._findings.ignore(
                mount, "each run of a job starts afresh; name the volume to keep it"
            )

    def _add_named(self, workload: Workload, mount: Setting) -> None:
        volume = self._context.root["volumes"][mount["source"].text]
        driver, options, name = volume["driver"], volume["driver_opts"], volume["name"].text
        only_size = [each.key for each in options.members()] == ["size"]
        if only_size and driver.text in ("", "local"):
            self._findings.ignore(options["size"], "a volume may fill its node's disk")
        if driver.text not in ("", "local"):
            self._findings.refuse(
                driver, f"Covey has no volume plugins, such as {quoted(driver.text)}; {_INSTEAD}"
            )
        elif options and not only_size:
            self._add_with_options(workload, mount, options)
        elif has_template(name) and re.search(r"\.Task\.", name):
            self._add_own(workload, mount, self._names.claim(volume.key, volume.key, volume))
        else:
            if has_template(name):
                owner = f"{workload.name}-" if ".Service." in name else ""
                wanted = self._context.scoped(owner + volume.key)
            else:
                wanted = name or (
                    volume.key if volume["external"] else self._context.scoped(volume.key)
                )
            # Two keys with one `name` are one volume. A key that equals another's `name` is not.
            thing = (wanted, bool(name or volume["external"]))
            _mount(
                workload, mount, {"name": self._names.claim(wanted, thing, volume), "shared": True}
            )
            if volume["external"]:
                self._findings.note(
                    volume["external"],
                    "Docker's volume is not used; Covey's, of the same name, starts empty",
                )

    def _add_with_options(self, workload: Workload, mount: Setting, options: Setting) -> None:
        flags, device = options["o"].text.split(","), options["device"].text
        if {"bind", "rbind"} & set(flags) and device.startswith("/"):
            host = "/".join(filter(None, (device, mount["volume"]["subpath"].text)))
            use = {"host": host, "path": mount["target"].text}
            access = {"readOnly": True} if mount["read_only"] or "ro" in flags else {}
            workload.draft.append("task.volumes", mount.holding(use | access))
        elif options["type"].text == "tmpfs" and self._users(mount["source"].text) == 1:
            text = f"{mount['target'].text}:{','.join(filter(None, ('exec', *flags)))}"
            workload.draft.append("task.tmpfs", mount.holding(text))
        else:
            self._findings.refuse(
                options,
                "Covey knows only o: bind with a full path, and type: tmpfs for one mount; "
                + _INSTEAD,
            )

    def _users(self, key: str) -> int:
        services = self._context.root["services"].members()
        return sum(mount["source"].text == key for each in services for mount in each["volumes"])


def _mount(workload: Workload, mount: Setting, volume: dict[str, Any]) -> None:
    more = {"subPath": mount["volume"]["subpath"].value, "readOnly": mount["read_only"].value}
    use = {"name": volume["name"], "path": mount["target"].text} | volume
    workload.draft.append("task.volumes", mount.holding(use | {k: v for k, v in more.items() if v}))


def _tmpfs(mount: Setting) -> dict[str, Any]:
    mode = mount["tmpfs"]["mode"].value
    fields = {
        "path": mount["target"].text,
        "size": size_of(mount["tmpfs"]["size"]).value,
        "mode": mode and format_file_mode(mode),
        "options": mount["read_only"] and ["ro"],
    }
    return {name: value for name, value in fields.items() if value}
