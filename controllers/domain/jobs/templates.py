"""The spec that a run's tasks are made from: its own, laid over a service's if it names one."""

import re
from collections.abc import Mapping
from dataclasses import fields, replace
from datetime import timedelta
from typing import Any, TypeVar

from covey.schemas import JobSpec, ServiceSpec, TaskTemplate
from covey.schemas.manifest.models.init import InitStep
from covey.schemas.manifest.models.job import JobTask
from covey.schemas.manifest.models.network import Network
from covey.schemas.manifest.models.policies import DisconnectPolicy, PlacementRules, RestartPolicy
from covey.schemas.manifest.models.program import Program
from covey.schemas.manifest.templates import render, volume_variable

P = TypeVar("P", bound=Program)
S = TypeVar("S", bound=Program | InitStep)
T = TypeVar("T", TaskTemplate, PlacementRules)


def spec_for_tasks(job: JobSpec, service: ServiceSpec | None = None) -> ServiceSpec:
    task = TaskTemplate(**{each.name: getattr(job.task, each.name) for each in fields(job.task)})
    placement, join = job.placement, task.network.join
    if service:
        join = service.task.network.join if join is None else join
        own = _with_port_numbers(task, _port_numbers(service.task))
        task = laid_over(_without_serving(service.task), own)
        rules = replace(service.placement, max_per_node=None)
        constraints = tuple(dict.fromkeys((*rules.constraints, *placement.constraints)))
        placement = replace(_overridden(rules, placement), constraints=constraints)
    return ServiceSpec(
        task=replace(task, network=Network(mode=task.network_mode, join=join)),
        placement=placement,
        restart=RestartPolicy(when="never"),
        disconnect=DisconnectPolicy(policy=job.disconnect.policy, after=job.disconnect.after),
    )


def laid_over(base: TaskTemplate, own: TaskTemplate) -> TaskTemplate:
    """Variables, mounts, sidecars and mappings add up, and `own` wins where both name one."""
    variables = {name for _, name in own.variables()}
    paths = {use.path for _, use in own.secrets_and_configs()} | {use.path for use in own.volumes}
    paths |= {each.path for each in own.tmpfs or ()}
    taken = (variables | paths) - {None}
    merged = _overridden(base, own)
    return replace(
        merged,
        env={name: text for name, text in base.env.items() if name not in variables} | own.env,
        secrets=(*(u for u in base.secrets if (u.env or u.path) not in taken), *own.secrets),
        configs=(*(u for u in base.configs if (u.env or u.path) not in taken), *own.configs),
        volumes=(*(use for use in base.volumes if use.path not in paths), *own.volumes),
        tmpfs=(*(t for t in base.tmpfs or () if t.path not in paths), *(own.tmpfs or ())) or None,
        ulimits=(base.ulimits or {}) | (own.ulimits or {}) or None,
        labels=(base.labels or {}) | (own.labels or {}) or None,
        sysctls=(base.sysctls or {}) | (own.sysctls or {}) or None,
        extra_hosts=(base.extra_hosts or {}) | (own.extra_hosts or {}) or None,
        sidecars=base.sidecars | own.sidecars,
        # A process has the host's network, which a container should not get without asking.
        network=base.network if merged.driver == base.driver else Network(join=base.network.join),
    )


def _overridden(base: T, own: T) -> T:
    """`base`, with each field of `own` that is not at its default."""
    blank = type(own)()
    names = (each.name for each in fields(own))
    given: dict[str, Any] = {n: getattr(own, n) for n in names}
    return replace(base, **{n: value for n, value in given.items() if value != getattr(blank, n)})


def as_job_task(task: TaskTemplate) -> JobTask:
    return JobTask(**{each.name: getattr(task, each.name) for each in fields(task)})


def _port_numbers(task: TaskTemplate) -> dict[str, str]:
    """A program may read its port even when it is not serving, so the templates get a number.

    It is the container's own, or else 0, which asks for any free port.
    """
    private = task.network_mode == "bridge"
    return {
        f"Ports.{name}": str((private and (port.container or port.host)) or 0)
        for name, port in task.ports.items()
    }


def _without_serving(task: TaskTemplate) -> TaskTemplate:
    """Less its ports, checks, names and the slot's volumes."""
    ports = _port_numbers(task)
    return replace(
        _without_ports(task, ports),
        init=tuple(
            _with_port_numbers(step, ports) for step in task.init if not _needs_volume(step, task)
        ),
        sidecars={name: _without_ports(each, ports) for name, each in task.sidecars.items()},
        ports={},
        hostname=None,
        # A run's output is its result, and its program must not wait for input that never comes.
        tty=None,
        stdin_open=None,
        logging=None if task.logging and task.logging.driver == "none" else task.logging,
        network=Network(mode=task.network.mode),
        stop=replace(task.stop, delay=timedelta()),
    )


def _needs_volume(step: InitStep, task: TaskTemplate) -> bool:
    """Whether it names a slot's volume, as `chown -R app /data` does. It would fail without it."""
    texts = " ".join((step.working_dir or "", *(text for _, text in step.templated_texts())))
    own = ((use.path, name) for use in task.volumes if (name := use.slot_volume))
    names = (n for path, name in own for n in (path, volume_variable(name)))
    return any(re.search(rf"(?<![\w.-]){re.escape(n.rstrip('/'))}(?![\w.-])", texts) for n in names)


def _without_ports(program: P, ports: Mapping[str, str]) -> P:
    volumes = tuple(use for use in program.volumes if not use.slot_volume)
    return replace(_with_port_numbers(program, ports), check=None, readiness=None, volumes=volumes)


def _with_port_numbers(program: S, ports: Mapping[str, str]) -> S:
    return replace(
        program,
        command=tuple(render(word, ports) for word in program.command),
        entrypoint=program.entrypoint and tuple(render(w, ports) for w in program.entrypoint),
        env={name: render(text, ports) for name, text in program.env.items()},
    )
