"""Which Compose services run to an end, and so become jobs."""

import re

from covey.compose.convert.context import EXTENSION, Context
from covey.compose.convert.images import runs_a_server, runs_a_tool
from covey.compose.convert.setting import Setting
from covey.compose.convert.traefik import traefik_labels
from covey.schemas.errors import quoted

COMPLETED = "service_completed_successfully"
_ONE_SHOT_WORD = re.compile(
    "init(db|iali[sz]er?)?|migrat(e|ions?|or)|setup|pull|seeder|create((bucket|db|topic|user)s?)?"
)
_AMBIGUOUS_WORDS = frozenset({"seed", "bootstrap"})
"""These also name the first member of a cluster, which depends on nothing."""
_SERVER_WORDS = "agent api app consumer daemon server service ui web worker".split()  # noqa: SIM905
_ENDS = re.compile(r"(?s)(?:/bin/)?true|echo [^;&|\n]*|.*\bexit 0[;\s]*")
_NEVER_ENDS = re.compile(r"\b(?:sleep inf|tail -[fF]|while (?:true|:))")


def is_job(context: Context, service: Setting) -> bool:
    own, findings = service[EXTENSION], context.findings
    if (kind := own["kind"]).text in ("Service", "Job"):
        return kind.text == "Job"
    if kind.given:
        findings.refuse(kind, f"must be Service or Job, not {quoted(kind.text)}")
    conditions = context.awaited.get(service.key, ())
    mode = service["deploy"]["mode"].text
    if own["schedule"].given or mode.endswith("-job") or COMPLETED in conditions:
        return True
    when, _ = restart_of(service)
    if when.text not in ("", "no", "on-failure") or is_server(context, service):
        return False
    if when.text == "no":
        reason = "it never restarts and has no ports"
    elif _looks_one_shot(service):
        reason = "it is not always restarted, and its name or program suggests that it ends"
    else:
        return False
    findings.note(
        when or service,
        f"it runs once, as a job, since {reason}; "
        f"to keep it running, add {EXTENSION}: {{kind: Service}}",
    )
    return True


def restart_of(service: Setting) -> tuple[Setting, Setting]:
    """When it restarts (no, on-failure, always, or not given), and how many times at most."""
    policy, restart = service["deploy"]["restart_policy"], service["restart"]
    if condition := policy["condition"]:
        when = {"none": "no", "any": "always"}.get(condition.text, condition.text)
        return condition.holding(when), policy["max_attempts"]
    when, _, count = restart.text.partition(":")
    when = "no" if when.lower() == "false" else when  # A YAML 1.1 tool has rewritten the word.
    attempts = restart.holding(int(count) if count.isdecimal() and len(count) < 20 else None)
    return restart.holding(when or None), policy["max_attempts"] or attempts


def is_server(context: Context, service: Setting) -> bool:
    check = service["healthcheck"]
    checked = check["test"] and not check["disable"] and check["test"].value != ["NONE"]
    if service["ports"] or service["expose"] or checked or traefik_labels(service):
        return True
    if "service_healthy" in context.awaited.get(service.key, ()):
        return True
    hosts_sidecars = service.key in context.mains.values()
    return hosts_sidecars or runs_a_server(service) or bool(context.clients_of(service))


def _looks_one_shot(service: Setting) -> bool:
    """Compose would leave it ended. As a service it would start again and again, and fail."""
    program = " ".join((*service["entrypoint"].texts(), *service["command"].texts()))
    if _NEVER_ENDS.search(program) or service["stdin_open"]:
        return False
    if service["deploy"]["mode"].text == "global" or (replicas_of(service).value or 1) > 1:
        return False
    words = re.split("[-_.]", service.key.lower())
    named = any(map(_ONE_SHOT_WORD.fullmatch, words)) or (
        bool(service["depends_on"]) and not _AMBIGUOUS_WORDS.isdisjoint(words)
    )
    if named and words[-1] not in _SERVER_WORDS:
        return True
    return runs_a_tool(service) or _ENDS.fullmatch(program) is not None


def replicas_of(service: Setting) -> Setting:
    replicas = service["deploy"]["replicas"]
    return replicas if replicas.given else service["scale"]
