"""Tools that learn about services from Docker's or Swarm's API, which knows none of Covey's."""

import re

from covey.compose.convert.context import EXTENSION, Context, Workload, image_name
from covey.compose.convert.setting import Setting

_PROVIDER_FLAG = re.compile(r"(?i)(?:^|\s)--(?:providers\.)?(?:docker|swarm)(?!=false)(?:[.=\s]|$)")
_PROVIDER_VARIABLE = re.compile(r"(?i)TRAEFIK_PROVIDERS_(?:DOCKER|SWARM)")
_SWARM_SETTING = re.compile(r"(?i)dockerswarm_sd_configs|tcp://[\w.-]+:237[56]\b")
_READS_SWARM = re.compile(r"(?i)providers[._](?:swarm|docker[._]swarmmode)(?!=false)")
_VERSION_1_FLAG = re.compile(r"(?i)(?:^|\s)--docker\b")
_POLL_COVEY = (
    "remove those settings and Docker's socket, and add "
    "--providers.http.endpoint=API/v1/discovery/traefik, --providers.http.pollInterval=500ms and "
    "--providers.http.headers.Authorization='Bearer TOKEN', with Covey's URL and a viewer's token"
)


def check_docker_api(context: Context, workload: Workload) -> None:
    service, findings = workload.service, context.findings
    sockets = [each for each in service["volumes"] if each["source"].text.endswith("docker.sock")]
    if "traefik" in image_name(service) and (provider := _provider(service, sockets)):
        _check_traefik(context, provider)
        return
    told = (*service["environment"].members(), *service["command"])
    for each in (*sockets, *(each for each in told if _SWARM_SETTING.search(each.text))):
        findings.note(
            each,
            "Docker's API shows only one node's containers, and has no Swarm services, tasks or "
            "nodes; a tool that reads those will find none",
        )
    if (schedule := service["deploy"]["labels"]["swarm.cronjob.schedule"]) and not service[
        EXTENSION
    ]["schedule"]:
        findings.note(
            schedule,
            "swarm-cronjob cannot start this; for Covey to, "
            f'add {EXTENSION}: {{schedule: {{cron: "MINUTE HOUR DAY MONTH WEEKDAY"}}}}',
        )


def _check_traefik(context: Context, provider: list[Setting]) -> None:
    """Docker's own provider can still route to a node's other containers. Swarm's finds nothing."""
    findings = context.findings
    if swarm := [each for each in provider if _READS_SWARM.search(f"{each.key}={each.text}")]:
        message = f"this Traefik reads its routes from Swarm, and would find none; {_POLL_COVEY}"
        findings.refuse(swarm[0], message)
    elif any(_VERSION_1_FLAG.search(each.text) for each in provider):
        findings.note(
            provider[0],
            "Traefik 1 cannot poll Covey, so it will route to none of your services; move to "
            "Traefik 3, with --providers.http.endpoint=API/v1/discovery/traefik",
        )
    else:
        message = (
            "this Traefik reads its routes from Docker, and will route to none of your services"
        )
        findings.note(provider[0], f"{message}; {_POLL_COVEY}")


def _provider(service: Setting, sockets: list[Setting]) -> list[Setting]:
    """Its settings may be in a file. Then the socket shows what the proxy itself reads."""
    flags = [each for each in service["command"] if _PROVIDER_FLAG.search(each.text)]
    variables = [
        each
        for each in service["environment"].members()
        if _PROVIDER_VARIABLE.match(each.key) and each.text.lower() != "false"
    ]
    return flags + variables + (sockets if image_name(service) == "traefik" else [])
