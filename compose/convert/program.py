"""The container itself: its image, command, environment, limits and options."""

from covey.compose.built_images import is_local_build
from covey.compose.convert.context import EXTENSION, Context, Workload
from covey.compose.convert.setting import Setting
from covey.compose.convert.templates import translated, verbatim
from covey.compose.convert.traefik import is_traefik_label
from covey.schemas.names import check_label_key, check_label_value
from covey.schemas.units import format_duration, format_size

_SAME_VALUE = {
    "working_dir": "workingDir",
    "read_only": "readOnly",
    "privileged": "privileged",
    "cap_add": "capabilities.add",
    "cap_drop": "capabilities.drop",
    "group_add": "groupAdd",
    "security_opt": "securityOpt",
    "tty": "tty",
    "stdin_open": "stdinOpen",
    "stop_signal": "stop.signal",
    "dns": "dns",
    "dns_search": "dnsSearch",
    "dns_opt": "dnsOptions",
}
_DEFAULT_CPU_PERIOD = 100_000


def add_program(context: Context, workload: Workload) -> None:
    service, draft = workload.service, workload.draft
    _add_image(context, workload)
    draft.put("task.entrypoint", verbatim(context, service["entrypoint"]))
    draft.put_if("task.command", verbatim(context, service["command"]))
    for variable in service["environment"].members():
        draft.put(("task", "env", variable.key), translated(context, workload, variable))
    draft.put_if("task.hostname", translated(context, workload, service["hostname"]))
    for key, field in _SAME_VALUE.items():
        draft.put_if(f"task.{field}", service[key])
    draft.put_if("task.user", _user(service["user"]))
    if (grace := service["stop_grace_period"]).given:
        draft.put("task.stop.grace", grace.holding(format_duration(grace.duration)))
    if service["init"].value is False:
        draft.put("task.initProcess", service["init"])
    _add_resources(workload)
    _add_options(context, workload)
    _add_labels(context, workload)
    _add_init_steps(context, workload)


def size_of(setting: Setting) -> Setting:
    """From bytes. To Docker, zero and -1 mean that there is no limit."""
    size = int(setting.value or 0)
    return setting.holding(format_size(size) if size > 0 else None)


def _user(setting: Setting) -> Setting:
    """`${UID}:${GID}` often has a part that is not set. To Docker, an empty user is root."""
    user, _, group = setting.text.partition(":")
    return setting and setting.holding(":".join(filter(None, (user or "0", group))))


def _add_image(context: Context, workload: Workload) -> None:
    service, choices, key = workload.service, context.choices, workload.service.key
    image, policy = service["image"], service["pull_policy"]
    pull = {"": None, "missing": None, "if_not_present": None, "build": None, "never": "never"}.get(
        policy.text, "always"
    )
    if key in choices.images:
        image = image.holding(choices.images[key])
    elif key in choices.built:
        image = image.holding(choices.built[key])
        pull = "never" if is_local_build(image.text) else None
    elif service["build"].given and not image and not service[EXTENSION]["task"]["image"]:
        context.findings.refuse(
            service["build"],
            f"there is no image to run; give one with --image {key}=REF, or build it with --build",
        )
    elif service["build"].given:
        context.findings.ignore(service["build"], "its image is run; add --build to build it")
    if pull == "always" and policy.text != "always":
        context.findings.note(policy, "the image is pulled each time that a task starts")
    if not image and (service["build"].given or not service[EXTENSION]):
        image = image.holding("refused")  # Or each of its container's fields would be a problem.
    workload.draft.put_if("task.image", image)
    workload.draft.put("task.pull", policy.holding(pull))


def _add_resources(workload: Workload) -> None:
    service, draft = workload.service, workload.draft
    limits = service["deploy"]["resources"]["limits"]
    reserved = service["deploy"]["resources"]["reservations"]
    quota, period = service["cpu_quota"], service["cpu_period"].value or _DEFAULT_CPU_PERIOD
    share = quota.holding(round(max(float(quota.value or 0), 0) / float(period), 3))
    draft.put_if("task.resources.cpu", reserved["cpus"])
    draft.put("task.resources.memory", size_of(reserved["memory"] or service["mem_reservation"]))
    draft.put_if("task.limits.cpu", limits["cpus"] or service["cpus"] or share)
    draft.put("task.limits.memory", size_of(limits["memory"] or service["mem_limit"]))
    if int((pids := limits["pids"] or service["pids_limit"]).value or 0) > 0:
        draft.put("task.pidsLimit", pids)


def _add_options(context: Context, workload: Workload) -> None:
    service, draft = workload.service, workload.draft
    draft.put("task.shmSize", size_of(service["shm_size"]))
    draft.put_each("task.sysctls", service["sysctls"])
    draft.put_if("task.logging.driver", service["logging"]["driver"])
    draft.put_each("task.logging.options", service["logging"]["options"])
    for limit in service["ulimits"].members():
        both = limit.value if isinstance(limit.value, int) else 0
        bounds = {key: limit[key].value or both for key in ("soft", "hard")}
        draft.put(("task", "ulimits", limit.key), limit.holding(bounds))
    for device in sorted(service["devices"], key=lambda each: each["target"].text):
        fields = {"host": "source", "path": "target", "permissions": "permissions"}
        given = {field: device[key].value for field, key in fields.items() if device[key]}
        draft.append("task.devices", device.holding(given))
    hosts: set[str] = set()
    # Sorted, so that of a name's two addresses the IPv4 one is kept.
    for entry in sorted(service["extra_hosts"], key=lambda each: (":" in each.text, each.text)):
        name, _, address = entry.text.partition("=")
        if name in hosts:
            context.findings.ignore(entry, "an extra host has only one address")
        else:
            draft.put(("task", "extraHosts", name), entry.holding(address))
        hosts.add(name)
    if (pid := service["pid"]).text == "host":
        draft.put("task.pid", pid)
    elif pid:
        context.findings.refuse(
            pid, "containers cannot share their processes; use pid: host, or leave this out"
        )


def _add_labels(context: Context, workload: Workload) -> None:
    for label in workload.service["labels"].members():
        if not is_traefik_label(label.key):
            workload.draft.put(("task", "labels", label.key), label.holding(label.text))
    for label in workload.service["deploy"]["labels"].members():
        if is_traefik_label(label.key):
            continue
        try:
            check_label_key(label.key)
            check_label_value(label.text)
        except ValueError as error:
            context.findings.ignore(label, str(error))
        else:
            workload.draft.put_at(("metadata", "labels", label.key), label.holding(label.text))


def _add_init_steps(context: Context, workload: Workload) -> None:
    service = workload.service
    replicas = service["deploy"]["replicas"].value or service["scale"].value or 1
    several = replicas > 1 or service["deploy"]["mode"].text.startswith("global")
    for hook in service["pre_start"]:
        if several and not hook["per_replica"]:
            context.findings.refuse(
                hook,
                "would run before every replica; add per_replica: true or, to run it once, write "
                f"{EXTENSION}: {{update: {{before: {{command: ...}}}}}}",
            )
        variables = hook["environment"].members()
        step = {
            "image": hook["image"].value,
            "command": verbatim(context, hook["command"]).value,
            "env": {each.key: each.text for each in variables if each.given},
            "user": hook["user"].value,
            "workingDir": hook["working_dir"].value,
        }
        workload.draft.append("task.init", hook.holding({k: v for k, v in step.items() if v}))
