"""A task's container options, in the short forms that manifests take."""

from covey.schemas import TaskTemplate
from covey.schemas.manifest.models.container import Device, Tmpfs, Ulimit
from covey.schemas.manifest.models.program import Program
from covey.schemas.units import format_size


def container_facts(template: TaskTemplate) -> dict[str, str]:
    """A sidecar's options follow the main program's, after its name."""
    facts: dict[str, list[str]] = {}
    for name, program in {"": template, **template.sidecars}.items():
        for title, texts in _options(program).items():
            if text := ", ".join(filter(None, texts)):
                facts.setdefault(title, []).append(f"{name}: {text}" if name else text)
    sysctls = ", ".join(f"{name}={value}" for name, value in (template.sysctls or {}).items())
    return {title: "; ".join(texts) for title, texts in facts.items()} | {"Sysctls": sysctls}


def _options(program: Program) -> dict[str, list[str]]:
    settings = {
        "shmSize": program.shm_size and format_size(program.shm_size),
        "pidsLimit": program.pids_limit,
        "pid": program.pid,
        "initProcess": program.init_process,
        "tty": program.tty,
        "stdinOpen": program.stdin_open,
        "imageHealthcheck": program.image_healthcheck,
    }
    logging = program.logging
    # Another driver's options may hold a token.
    log_options = logging.options if logging and logging.is_local else {}
    return {
        "Tmpfs": [_tmpfs(each) for each in program.tmpfs or ()],
        "Devices": [_device(each) for each in program.devices or ()],
        "Ulimits": [_ulimit(*each) for each in (program.ulimits or {}).items()],
        "Security options": [_security_option(each) for each in program.security_opt or ()],
        "Added groups": list(program.group_add or ()),
        "Container labels": [f"{name}={text}" for name, text in (program.labels or {}).items()],
        "Logging": [
            (logging and logging.driver) or "",
            *(f"{name}={text}" for name, text in log_options.items()),
        ],
        "Container": [
            f"{name}={str(value).lower() if isinstance(value, bool) else value}"
            for name, value in settings.items()
            if value is not None
        ],
    }


def _tmpfs(tmpfs: Tmpfs) -> str:
    size = f"size={format_size(tmpfs.size)}" if tmpfs.size else ""
    options = ",".join(filter(None, (size, tmpfs.mode and f"mode={tmpfs.mode}", *tmpfs.options)))
    return f"{tmpfs.path}:{options}" if options else tmpfs.path


def _device(device: Device) -> str:
    return f"{device.host}:{device.path or device.host}:{device.permissions}"


def _ulimit(name: str, limit: Ulimit) -> str:
    return f"{name}={limit.soft}" + (f":{limit.hard}" if limit.hard != limit.soft else "")


def _security_option(option: str) -> str:
    return "seccomp=(its own profile)" if option.startswith("seccomp={") else option
