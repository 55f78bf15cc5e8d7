"""What becomes of each key of the Compose specification.

A key is written as its path, with `*` for a name that the user chooses. A list's entries have
the list's own path. A key that is listed with nothing under it covers all that it holds.
"""

from typing import NamedTuple


class Mapped(NamedTuple):
    """Some step of the conversion reads it, or the loader has already acted on it."""


class Ignored(NamedTuple):
    reason: str = ""
    """Empty where nothing is lost. Such a key gets no notice."""
    harmless: tuple[object, ...] = ()
    """Values that ask for what Covey does anyway. So do false, zero and empty ones."""


class Refused(NamedTuple):
    way_out: str
    harmless: tuple[object, ...] = ()


Treatment = Mapped | Ignored | Refused

_MAPPED, _NO_LOSS = Mapped(), Ignored()
_WINDOWS = "it is only for Windows containers"
_GPUS = Refused("Covey allots no GPUs or other devices; list the device files under devices")
_MODELS = Refused("Covey has no model runner; run the model's server as a service")
_MEMORY = Ignored("Covey limits only the memory itself")
_OWN_NAMESPACE = "a container cannot share this with its node or with another; leave it out"


def _under(prefix: str, treatments: dict[str, Treatment]) -> dict[str, Treatment]:
    """Each entry of `treatments` lists keys, with spaces between them."""
    return {prefix + key: each for keys, each in treatments.items() for key in keys.split()}


_SERVICE: dict[str, Treatment] = {
    """
    image build pull_policy platform command entrypoint environment env_file user working_dir
    hostname container_name labels label_file read_only privileged cap_add cap_drop group_add
    security_opt tty stdin_open init pid stop_signal stop_grace_period shm_size sysctls ulimits
    devices logging tmpfs cpus cpu_quota cpu_period mem_limit mem_reservation pids_limit scale
    restart profiles extends dns dns_opt dns_search extra_hosts expose links network_mode
    volumes_from
    """: _MAPPED,
    "attach develop pull_refresh_after": _NO_LOSS,
    "annotations": Ignored("Covey's containers have none; use labels"),
    "blkio_config": Ignored("Covey does not limit disk traffic"),
    "cgroup_parent": Ignored("a node's Engine chooses the cgroup"),
    "cpu_count cpu_percent": Ignored(_WINDOWS),
    "isolation": Ignored(_WINDOWS, ("default",)),
    "cpu_shares cpuset cpu_rt_period cpu_rt_runtime": Ignored(
        "Covey shares out CPU only by reservations and limits"
    ),
    "mem_swappiness memswap_limit oom_kill_disable oom_score_adj": _MEMORY,
    "domainname": Ignored("write the whole name under hostname"),
    "external_links": Ignored("a service of another stack is reached through an external network"),
    "mac_address": Ignored("Covey gives out addresses"),
    "storage_opt": Ignored("Covey does not limit a container's own files"),
    "userns_mode": Ignored("a node's Engine decides whether users are remapped"),
    "cgroup uts": Refused(_OWN_NAMESPACE, ("private",)),
    "ipc": Refused(
        f"{_OWN_NAMESPACE}, and set shm_size if it needs more", ("private", "shareable")
    ),
    "credential_spec": Refused(f"{_WINDOWS}; leave it out"),
    "device_cgroup_rules": Refused("Covey has no such rules; list each device under devices"),
    "gpus": _GPUS,
    "models": _MODELS,
    "post_start": Refused(
        "Covey runs nothing in a container after its start; use pre_start, or the entrypoint"
    ),
    "pre_stop": Refused(
        "Covey runs nothing in a container before its stop; handle stop_signal in the entrypoint"
    ),
    "provider": Refused("Covey runs no provider plugins; give the service an image, or remove it"),
    "runtime": Refused(
        "a node's Engine chooses the runtime; make it the default there, and leave this out",
        ("runc",),
    ),
    "use_api_socket": Refused("Covey hands out no credentials; bind /var/run/docker.sock instead"),
    **_under("pre_start.", {"command image user working_dir environment per_replica": _MAPPED}),
    "pre_start.privileged": Refused("a step has the service's privileges; set privileged there"),
    "depends_on.*.condition depends_on.*.required": _MAPPED,
    "depends_on.*.restart": Ignored("a service is not restarted when its dependency is updated"),
    **_under("healthcheck.", {"test disable interval timeout retries start_period": _MAPPED}),
    "healthcheck.start_interval": _NO_LOSS,
    **_under("ports.", {"target published host_ip protocol mode name": _MAPPED}),
    "ports.app_protocol": _NO_LOSS,
    **_under("secrets.", {"source target uid gid mode": _MAPPED}),
    **_under("configs.", {"source target uid gid mode": _MAPPED}),
    **_under(
        "networks.*.",
        {
            "aliases ipv4_address ipv6_address": _MAPPED,
            "priority gw_priority": _NO_LOSS,
            "driver_opts interface_name link_local_ips mac_address": Ignored(
                "Covey sets up a task's interface"
            ),
        },
    ),
    **_under(
        "volumes.",
        {
            "type source target read_only tmpfs.size tmpfs.mode": _MAPPED,
            "volume.subpath bind.create_host_path bind.selinux": _MAPPED,
            "consistency volume.labels image.subpath": _NO_LOSS,
            "volume.nocopy": Ignored("a new volume gets the image's files at its path"),
            "bind.propagation": Ignored(
                "mounts that are made later do not pass between the node and the container",
                ("private", "rprivate"),
            ),
            "bind.recursive": Refused(
                "a bind always has the mounts below it; bind a narrower path",
                ("enabled", "writable"),
            ),
        },
    ),
    **_under(
        "deploy.",
        {
            "mode replicas labels": _MAPPED,
            "endpoint_mode": Ignored(
                "a service's name leads to one address; tasks.NAME lists its tasks'", ("vip",)
            ),
            "rollback_config": Ignored("a rollback follows update_config"),
            "update_config.max_failure_ratio": Ignored("one failed task fails an update"),
            **_under("update_config.", {"parallelism delay order monitor failure_action": _MAPPED}),
            **_under("restart_policy.", {"condition delay max_attempts window": _MAPPED}),
            **_under("placement.", {"constraints preferences max_replicas_per_node": _MAPPED}),
            **_under("resources.limits.", {"cpus memory pids": _MAPPED}),
            **_under("resources.reservations.", {"cpus memory": _MAPPED}),
            "resources.reservations.devices": _GPUS,
            "resources.reservations.generic_resources": Refused(
                "Covey counts only CPU and memory; use a node label and max_replicas_per_node"
            ),
        },
    ),
}
NO_TEMPLATES = (
    "Covey fills in no templates in a file; write the values, or have the entrypoint fill them in"
)

KEYS: dict[str, Treatment] = {
    "name": _MAPPED,
    "include": _MAPPED,
    "version": _NO_LOSS,
    "models": _NO_LOSS,
    **_under("services.*.", _SERVICE),
    **_under(
        "networks.*.",
        {
            "name external attachable internal driver_opts": _MAPPED,
            "labels enable_ipv4": _NO_LOSS,
            "driver": Refused(
                "Covey has its own network, and no other drivers; leave this out and publish "
                "ports, or use network_mode: host",
                ("bridge", "overlay", "default"),
            ),
            "ipam": Ignored(
                "Covey gives out addresses from its own range", ({"driver": "default"},)
            ),
            "enable_ipv6": Ignored("tasks have only IPv4 addresses"),
        },
    ),
    **_under("volumes.*.", {"name external driver driver_opts": _MAPPED, "labels": _NO_LOSS}),
    "volumes.*.spec": Refused("Covey has no cluster volumes; leave it out for one on one node"),
    **_under(
        "secrets.*.",
        {
            "file environment external name": _MAPPED,
            "labels": _NO_LOSS,
            "driver driver_opts": Refused(
                "Covey has no secret plugins; store it with covey secret set, and mark it external"
            ),
            "template_driver": Refused(NO_TEMPLATES),
        },
    ),
    **_under(
        "configs.*.",
        {
            "file environment content external name template_driver": _MAPPED,
            "labels": _NO_LOSS,
        },
    ),
}
