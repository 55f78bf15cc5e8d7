"""Which Compose services run to an end, and so become jobs."""

import re

from covey.compose.convert.context import EXTENSION, Context, image_name
from covey.compose.convert.setting import Setting
from covey.compose.convert.traefik import traefik_labels
from covey.schemas.errors import quoted

COMPLETED = "service_completed_successfully"
_SERVERS = """
    caddy cassandra couchdb elasticsearch haproxy httpd influxdb kafka mariadb memcached mongo mysql
    nats nginx postgis postgres rabbitmq redis traefik valkey zookeeper
""".split()  # noqa: SIM905
"""Images that serve, unless they are given another program to run."""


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
    if when.text != "no":
        return False
    if "service_healthy" in conditions or _is_server(context, service):
        return False
    findings.note(
        when,
        "it runs once, as a job, since it never restarts and has no ports; "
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


def _is_server(context: Context, service: Setting) -> bool:
    check = service["healthcheck"]
    checked = check["test"] and not check["disable"] and check["test"].value != ["NONE"]
    if service["ports"] or service["expose"] or checked or traefik_labels(service):
        return True
    program = next(iter(service["entrypoint"] or service["command"]), Setting("-")).text
    image = image_name(service)
    serves = rf"-.*|(.*/)?{re.escape(image)}(d|-server)?"
    if image in _SERVERS and re.fullmatch(serves, program):
        return True
    return bool(context.hosts.get(service.key, set()) - {service.key})
