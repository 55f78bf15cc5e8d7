"""How many tasks run, when they start, and how they are checked, restarted and updated."""

from collections.abc import Iterator
from datetime import timedelta

from covey.compose.convert.context import EXTENSION, Context, Workload
from covey.compose.convert.jobs import COMPLETED, is_server, replicas_of, restart_of
from covey.compose.convert.setting import Setting
from covey.compose.convert.templates import verbatim
from covey.schemas.errors import quoted, suggest
from covey.schemas.manifest.limits import MAX_REPLICAS, MAX_RETRIES
from covey.schemas.manifest.models.policies import UpdatePolicy
from covey.schemas.units import format_duration

_DOCKERS_INTERVAL = _DOCKERS_TIMEOUT = timedelta(seconds=30)
_DOCKERS_RETRIES = 3
_RETRIES_FOR_NO_LIMIT = 10
"""Docker can retry without end, but an apply must be told at last that its job has failed."""
_FAILURE_ACTIONS = {"rollback": "rollback", "pause": "halt", "continue": "halt"}
_MODES = ("", "replicated", "global", "replicated-job", "global-job")


def add_count(context: Context, workload: Workload) -> None:
    """A count that the files leave out stays out, so that `covey scale` keeps its effect."""
    service, draft = workload.service, workload.draft
    mode, count = service["deploy"]["mode"], replicas_of(service)
    if mode.text not in _MODES:
        context.findings.refuse(mode, f"must be one of {', '.join(_MODES[1:])}")
    elif mode.text.startswith("global"):
        draft.put("mode", mode.holding("global"))
        if count.given:
            context.findings.ignore(count, "a global service has one task on each node")
    elif not workload.is_job:
        draft.put("replicas", count)
    elif count.value != 0:
        draft.put("count", count)
    elif not service[EXTENSION]["schedule"]:
        draft.put("trigger", count.holding("manual"))


def add_lifecycle(context: Context, workload: Workload) -> None:
    when, _ = restart_of(workload.service)
    if when.text not in ("", "no", "on-failure", "always", "unless-stopped"):
        known = "no, always, unless-stopped" if when.key == "restart" else "none, any"
        context.findings.refuse(
            when, f"unknown value {quoted(when.text)}; use {known} or on-failure"
        )
    if workload.is_job:
        _add_retries(context, workload)
    else:
        starting = _add_check(context, workload)
        _add_restart(context, workload)
        _add_update(context, workload, starting)
    found = sorted(_dependencies(context, workload, {workload.name}), key=lambda d: d[1].text)
    # Of two conditions on one service, `ready` sorts first, and is the stronger.
    for name, condition in sorted(dict(reversed(found)).items()):
        workload.draft.put(("dependsOn", name), condition)


def _add_retries(context: Context, workload: Workload) -> None:
    service = workload.service
    when, attempts = restart_of(service)
    swarms_default = not when and service["deploy"]["mode"].text.endswith("-job")
    if swarms_default or when.text not in ("", "no"):
        retries = min(attempts.value or _RETRIES_FOR_NO_LIMIT, MAX_RETRIES)
        workload.draft.put("retries", attempts.holding(retries))
    for unused in (service["healthcheck"]["test"], service["deploy"]["update_config"]):
        if unused:
            context.findings.ignore(unused, "it is a job, which is judged by its exit code")


def _add_check(context: Context, workload: Workload) -> timedelta:
    """Returns how long Docker would give a new container to become healthy."""
    check, draft = workload.service["healthcheck"], workload.draft
    form, *words = list(verbatim(context, check["test"]).texts()) or [""]
    if check["disable"] or form == "NONE":
        draft.put("task.imageHealthcheck", check.holding(False))
        return timedelta()
    if not form:
        if check:
            context.findings.ignore(check, "with no test, the image's own check and timings apply")
        return timedelta()
    own = workload.service[EXTENSION]["task"]["check"]
    if not (own["http"] or own["tcp"]):
        shell = ["/bin/sh", "-c"] if form == "CMD-SHELL" else []
        draft.put("task.check.command", check["test"].holding([*shell, *words]))
    interval = check["interval"].duration or _DOCKERS_INTERVAL
    timeout = check["timeout"].duration or _DOCKERS_TIMEOUT
    retries = check["retries"].value or _DOCKERS_RETRIES
    start_period = check["start_period"].duration
    draft.put("task.check.interval", check["interval"].holding(format_duration(interval)))
    draft.put("task.check.timeout", check["timeout"].holding(format_duration(timeout)))
    draft.put("task.check.failures", check["retries"].holding(retries))
    draft.put("task.check.startPeriod", _duration(check["start_period"]))
    draft.put("task.imageHealthcheck", check["test"].holding(False))
    # A new stack is done once all is healthy, as under `docker compose up --wait`.
    draft.put("update.firstMinHealthy", check.holding("0s"))
    return start_period


def _add_restart(context: Context, workload: Workload) -> None:
    policy, draft = workload.service["deploy"]["restart_policy"], workload.draft
    when, attempts = restart_of(workload.service)
    if _may_be_meant_to_end(context, workload.service, when):
        context.findings.note(
            when or workload.service,
            "a service is restarted however it ends; "
            f"if it should run once, add {EXTENSION}: {{kind: Job}}",
        )
    if policy["delay"].given:
        draft.put("restart.delay", _duration(policy["delay"]))
    draft.put_if("restart.attempts", attempts)
    if attempts and policy["window"].duration:
        draft.put("restart.window", _duration(policy["window"]))


def _may_be_meant_to_end(context: Context, service: Setting, when: Setting) -> bool:
    own = service[EXTENSION]
    if own["restart"]["when"] or when.text == "no":
        return not own["restart"]["when"]
    # Where most services ask to be restarted, one that does not may have a reason.
    stands_out = not when and not service["deploy"] and context.mostly_restarted
    return (when.text == "on-failure" or stands_out) and not (
        own["kind"] or is_server(context, service)
    )


def _add_update(context: Context, workload: Workload, starting: timedelta) -> None:
    config, draft = workload.service["deploy"]["update_config"], workload.draft
    if (parallelism := config["parallelism"]).given:
        draft.put("update.parallelism", parallelism.holding(parallelism.value or MAX_REPLICAS))
    for key, field in (("delay", "delay"), ("monitor", "minHealthy")):
        if config[key].duration:
            draft.put(f"update.{field}", _duration(config[key]))
    volumes = Setting(draft.get("task.volumes"))
    has_own_volume = any(each["name"] and not each["shared"] for each in volumes)
    if config["order"].text == "start-first" and has_own_volume:
        context.findings.ignore(
            config["order"], "the old task stops first, since the new one takes over its volume"
        )
    else:
        draft.put_if("update.order", config["order"])
    action = config["failure_action"]
    if action and action.text not in _FAILURE_ACTIONS:
        advice = suggest(action.text, _FAILURE_ACTIONS)
        context.findings.refuse(action, f"unknown value {quoted(action.text)}; {advice}")
    elif action:
        draft.put("update.onFailure", action.holding(_FAILURE_ACTIONS[action.text]))
    if action.text == "continue":
        context.findings.note(action, "an update that fails is halted, and does not go on")
    usual = UpdatePolicy().deadline
    if (needed := starting + config["monitor"].duration) > usual / 2:
        draft.put("update.deadline", config.holding(format_duration(needed + usual)))


def _dependencies(
    context: Context, workload: Workload, seen: set[str]
) -> Iterator[tuple[str, Setting]]:
    for entry in workload.service["depends_on"].members():
        target, condition = context.workloads.get(entry.key), entry["condition"].text
        if target is None or replicas_of(target.service).value == 0:
            continue  # As in Compose, there is nothing to wait for.
        if not target.is_job and condition != COMPLETED:
            if (main := context.main_of(target)) is not context.main_of(workload):
                yield main.name, entry.holding("ready" if "healthy" in condition else "started")
        elif target.is_job and condition == COMPLETED:
            yield target.name, entry.holding("completed")
        elif condition != "service_started":
            kind = "a job, which is never healthy" if target.is_job else "a service, so never ends"
            context.findings.refuse(entry, f"{quoted(entry.key)} is {kind}; use another condition")
        elif target.name not in seen:
            # Nothing can wait for a job's start, which comes once its own dependencies are met.
            seen.add(target.name)
            yield from _dependencies(context, target, seen)


def _duration(setting: Setting) -> Setting:
    return setting.holding(format_duration(setting.duration))
