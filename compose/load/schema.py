"""Every key of the Compose specification: its type, its short form, and how files merge it."""

from collections.abc import Callable, Hashable

from covey.compose.load import scalars, short_forms
from covey.compose.load.shapes import FREE, Fields, ListOf, MapOf, Scalar, Shape, Short
from covey.compose.load.values import Value


def _all(shape: Shape, names: str) -> dict[str, Shape]:
    return dict.fromkeys(names.split(), shape)


def _choice(choices: str) -> Scalar:
    return Scalar(scalars.choice(*choices.split()))


def _under(key: str) -> Short:
    return lambda text, _: {key: text}


def _one(text: str, _: object) -> list[str]:
    return [text]


def _in_shell(text: str, _: object) -> list[str]:
    return ["CMD-SHELL", text]


def _named(name: str) -> tuple[str, None]:
    return name, None


def _dependency(name: str) -> tuple[str, dict[str, str]]:
    return name, {"condition": "service_started", "required": "true"}


def _by_path(file: Value) -> Hashable:
    return file.get("path")


def _by_target(directory: str = "") -> Callable[[Value], Hashable]:
    return lambda use: use.get("target") or f"{directory}/{use.get('source')}"


def _by_address(port: Value) -> Hashable:
    numbers = port.get("published") or "", port.get("target")
    return port.get("host_ip") or "0.0.0.0", numbers, port.get("protocol") or "tcp"


def _external_name(resource: Value) -> None:
    """`external: {name: x}` is now `external: true` and `name: x`."""
    if isinstance(resource.get("external"), dict):
        external = resource.fields["external"]
        if "name" in external.fields:
            resource.fields.setdefault("name", external.fields["name"])
        resource.fields["external"] = external.holding("true")


TEXT = Scalar()
SECRET_TEXT = Scalar(secret=True)
FLAG = Scalar(scalars.boolean)
SWITCH = Scalar(scalars.boolean, unsaid=())
INTEGER = Scalar(scalars.integer)
EXACT_INTEGER = Scalar(scalars.integer, unsaid=())
COUNT = Scalar(scalars.count, unsaid=())
NUMBER = Scalar(scalars.number)
SIZE = Scalar(scalars.size, unsaid=("0",))
DURATION = Scalar(scalars.duration, unsaid=())
TEXTS = ListOf(TEXT)
TEXT_OR_TEXTS = ListOf(TEXT, short=_one)
OPTIONS = MapOf(TEXT, null="")
LABELS = MapOf(SECRET_TEXT, short_forms.assignment, null="")
VARIABLES = MapOf(SECRET_TEXT, short_forms.variable)
COMMAND = ListOf(TEXT, short_forms.command, whole=True, secret=True)
EXTRA_HOSTS = ListOf(Scalar(short_forms.extra_host), pair="=")
ULIMITS = MapOf(
    Fields(_all(EXACT_INTEGER, "soft hard"), required=("soft", "hard"), or_else=EXACT_INTEGER)
)
FILE_USE = Fields(
    {**_all(TEXT, "source target uid gid"), "mode": Scalar(scalars.mode_text)},
    _under("source"),
    required=("source",),
)
_HOOK_KEYS: dict[str, Shape] = {
    **_all(TEXT, "user working_dir"),
    "command": COMMAND,
    "privileged": FLAG,
    "environment": VARIABLES,
}
HOOK = Fields(_HOOK_KEYS, required=("command",))
DEVICE_REQUEST = Fields(
    {
        **_all(TEXTS, "capabilities device_ids"),
        "count": Scalar(scalars.device_count),
        "driver": TEXT,
        "options": LABELS,
    }
)

BUILD = Fields(
    {
        **_all(TEXT, "context dockerfile dockerfile_inline network target isolation"),
        **_all(TEXT, "provenance sbom"),
        **_all(TEXTS, "entitlements cache_from cache_to tags platforms"),
        **_all(FLAG, "no_cache pull privileged"),
        **_all(LABELS, "labels additional_contexts"),
        "args": VARIABLES,
        "ssh": ListOf(TEXT, pair="="),
        "no_cache_filter": TEXT_OR_TEXTS,
        "shm_size": SIZE,
        "extra_hosts": EXTRA_HOSTS,
        "secrets": ListOf(FILE_USE, key=_by_target()),
        "ulimits": ULIMITS,
    },
    _under("context"),
)

ROLLOUT = Fields(
    {
        **_all(Scalar(scalars.duration, unsaid=("0s",)), "delay monitor"),
        "parallelism": COUNT,
        "failure_action": TEXT,
        "max_failure_ratio": NUMBER,
        "order": _choice("start-first stop-first"),
    }
)
GENERIC_RESOURCE = Fields({"discrete_resource_spec": Fields({"kind": TEXT, "value": NUMBER})})
RESOURCES = Fields(
    {
        "limits": Fields({"cpus": NUMBER, "memory": SIZE, "pids": INTEGER}),
        "reservations": Fields(
            {
                "cpus": NUMBER,
                "memory": SIZE,
                "generic_resources": ListOf(GENERIC_RESOURCE),
                "devices": ListOf(DEVICE_REQUEST._replace(required=("capabilities",))),
            }
        ),
    }
)
DEPLOY = Fields(
    {
        **_all(TEXT, "mode endpoint_mode"),
        **_all(ROLLOUT, "update_config rollback_config"),
        "replicas": COUNT,
        "labels": LABELS,
        "resources": RESOURCES,
        "restart_policy": Fields(
            {"condition": TEXT, "max_attempts": COUNT, **_all(DURATION, "delay window")}
        ),
        "placement": Fields(
            {
                "constraints": TEXTS,
                "preferences": ListOf(Fields({"spread": TEXT})),
                "max_replicas_per_node": Scalar(scalars.count),
            }
        ),
    },
    defaults={"resources": {}, "placement": {}},
)

HEALTHCHECK = Fields(
    {
        **_all(DURATION, "interval timeout start_period start_interval"),
        "test": COMMAND._replace(short=_in_shell),
        "retries": COUNT,
        "disable": FLAG,
    }
)
DEPENDENCY = Fields(
    {
        "condition": _choice("service_started service_healthy service_completed_successfully"),
        "restart": FLAG,
        "required": SWITCH,
    },
    defaults={"condition": "service_started", "required": True},
)
PORT = Fields(
    {
        **_all(TEXT, "name mode app_protocol"),
        "host_ip": Scalar(scalars.address),
        "target": Scalar(scalars.port, unsaid=()),
        "published": Scalar(scalars.published),
        "protocol": Scalar(scalars.protocol),
    },
    required=("target",),
    defaults={"mode": "ingress", "protocol": "tcp"},
)
MOUNT = Fields(
    {
        **_all(TEXT, "source consistency"),
        "type": _choice("bind volume tmpfs cluster npipe image"),
        "target": Scalar(scalars.mount_target),
        "read_only": FLAG,
        "bind": Fields(
            {
                "propagation": TEXT,
                "create_host_path": Scalar(scalars.boolean, unsaid=(True,)),
                "recursive": _choice("enabled disabled writable readonly"),
                "selinux": _choice("z Z"),
            }
        ),
        "volume": Fields({"labels": LABELS, "nocopy": FLAG, "subpath": TEXT}),
        "tmpfs": Fields({"size": SIZE, "mode": Scalar(scalars.mode)}),
        "image": Fields({"subpath": TEXT}),
    },
    short_forms.mount,
    required=("type", "target"),
)
DEVICE = Fields(_all(TEXT, "source target permissions"), short_forms.device, required=("source",))
ATTACHMENT = Fields(
    {
        **_all(TEXT, "interface_name ipv4_address ipv6_address mac_address"),
        **_all(TEXTS, "aliases link_local_ips"),
        **_all(INTEGER, "priority gw_priority"),
        "driver_opts": OPTIONS,
    },
    nullable=True,
)
ENV_FILE = Fields(
    {"path": TEXT, "format": _choice("raw"), "required": SWITCH}, _under("path"), ("path",)
)
_RATES = "device_read_bps device_read_iops device_write_bps device_write_iops"
BLKIO = Fields(
    {
        **_all(ListOf(Fields({"path": TEXT, "rate": SIZE})), _RATES),
        "weight": INTEGER,
        "weight_device": ListOf(Fields({"path": TEXT, "weight": INTEGER})),
    }
)
WATCH = Fields(
    {
        **_all(TEXT, "path target"),
        **_all(TEXT_OR_TEXTS, "ignore include"),
        "action": _choice("rebuild sync restart sync+restart sync+exec"),
        "exec": HOOK,
        "initial_sync": FLAG,
    },
    required=("path", "action"),
)

SERVICE = Fields(
    {
        **_all(TEXT, "image container_name hostname domainname user working_dir restart"),
        **_all(TEXT, "network_mode ipc pid uts userns_mode cgroup_parent cpuset isolation"),
        **_all(TEXT, "mac_address platform runtime stop_signal pull_refresh_after"),
        **_all(TEXTS, "cap_add cap_drop security_opt group_add device_cgroup_rules dns_opt"),
        **_all(TEXTS, "expose links external_links volumes_from"),
        "profiles": ListOf(Scalar(unsaid=())),
        **_all(TEXT_OR_TEXTS, "dns dns_search tmpfs label_file"),
        **_all(FLAG, "privileged read_only stdin_open tty oom_kill_disable use_api_socket"),
        **_all(SWITCH, "init attach"),
        **_all(INTEGER, "cpu_count cpu_shares oom_score_adj pids_limit"),
        **_all(Scalar(scalars.microseconds), "cpu_period cpu_quota cpu_rt_period cpu_rt_runtime"),
        **_all(NUMBER, "cpus cpu_percent"),
        **_all(SIZE, "mem_limit mem_reservation mem_swappiness memswap_limit shm_size"),
        **_all(COMMAND, "command entrypoint"),
        **_all(LABELS, "labels annotations sysctls"),
        **_all(ListOf(HOOK), "post_start pre_stop"),
        "blkio_config": BLKIO,
        "build": BUILD,
        "cgroup": _choice("host private"),
        "configs": ListOf(FILE_USE, key=_by_target()),
        "credential_spec": Fields(_all(TEXT, "config file registry")),
        "depends_on": MapOf(DEPENDENCY, _dependency),
        "deploy": DEPLOY,
        "develop": Fields({"watch": ListOf(WATCH)}),
        "devices": ListOf(DEVICE, key=_by_target()),
        "env_file": ListOf(ENV_FILE, _one, key=_by_path),
        "environment": VARIABLES,
        "extends": Fields(_all(TEXT, "service file"), _under("service")),
        "extra_hosts": EXTRA_HOSTS,
        "gpus": ListOf(DEVICE_REQUEST, short_forms.gpus),
        "healthcheck": HEALTHCHECK,
        "logging": Fields({"driver": TEXT, "options": OPTIONS}, same="driver"),
        "models": MapOf(Fields(_all(TEXT, "endpoint_var model_var"), nullable=True), _named),
        "networks": MapOf(ATTACHMENT, _named),
        "ports": ListOf(PORT, spread=short_forms.ports, key=_by_address),
        "pre_start": ListOf(Fields({**_HOOK_KEYS, "image": TEXT, "per_replica": FLAG})),
        "provider": Fields({"type": TEXT, "options": FREE}, required=("type",)),
        "pull_policy": Scalar(scalars.pull_policy),
        "scale": COUNT,
        "secrets": ListOf(FILE_USE, key=_by_target("/run/secrets")),
        "stop_grace_period": DURATION,
        "storage_opt": OPTIONS,
        "ulimits": ULIMITS,
        "volumes": ListOf(MOUNT, key=_by_target()),
    },
    defaults={"command": None, "entrypoint": None},
)


def _resource(keys: dict[str, Shape], **defaults: object) -> MapOf:
    common: dict[str, Shape] = {"name": TEXT, "external": FLAG, "labels": LABELS}
    return MapOf(Fields(common | keys, rewrite=_external_name, defaults=defaults), names=True)


_DRIVER: dict[str, Shape] = {"driver": TEXT, "driver_opts": OPTIONS}
_CONTENT = _all(TEXT, "file environment template_driver")
SUBNET = Fields({**_all(TEXT, "subnet ip_range gateway"), "aux_addresses": OPTIONS})
_NETWORK: dict[str, Shape] = {
    **_all(FLAG, "internal attachable"),
    **_all(SWITCH, "enable_ipv4 enable_ipv6"),
    "ipam": Fields({"driver": TEXT, "config": ListOf(SUBNET), "options": OPTIONS}),
}
MODEL = Fields(
    {
        **_all(TEXT, "name model"),
        "context_size": INTEGER,
        "runtime_flags": ListOf(TEXT, whole=True),
    },
    required=("model",),
)
INCLUDE = Fields(
    {**_all(TEXT_OR_TEXTS, "path env_file"), "project_directory": TEXT}, _under("path")
)
SECTIONS: dict[str, MapOf] = {
    "services": MapOf(SERVICE, names=True),
    "networks": _resource(_DRIVER | _NETWORK, ipam={}),
    # `spec` describes one of Swarm's cluster volumes.
    "volumes": _resource(_DRIVER | {"spec": FREE}),
    "secrets": _resource(_DRIVER | _CONTENT),
    "configs": _resource(_CONTENT | {"content": Scalar(unsaid=(), secret=True)}),
    "models": MapOf(MODEL, names=True),
}
PROJECT = Fields({**_all(TEXT, "version name"), "include": ListOf(INCLUDE), **SECTIONS})
