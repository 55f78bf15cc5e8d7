"""`covey agent`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from covey.cli.options import MetricsListen, Nats, OwnRegion
from covey.common.background import run_until_signalled
from covey.common.telemetry import configure_logs


def agent(
    *,
    name: str | None = None,
    directory: Annotated[Path | None, Parameter(name="--dir")] = None,
    join: str | None = None,
    join_token: str | None = None,
    address: str | None = None,
    label: list[str] | None = None,
    cpu: str | None = None,
    memory: str | None = None,
    disk: str | None = None,
    allow: list[str] | None = None,
    docker_socket: str | None = None,
    network: str | None = None,
    leave: bool = False,
    region: OwnRegion = None,
    nats: Nats = None,
    metrics_listen: MetricsListen = None,
) -> None:
    """Run a node's agent. Its tasks keep running when it stops.

    Args:
        name: The node's name. [COVEY_NODE_NAME]
        directory: Where the node's key, tasks and logs are kept. [COVEY_AGENT_DIR]
        join: The invitation that `covey node invite` prints. It is needed only at the first start.
            Other users of the machine can see flags, so prefer the variable. [COVEY_JOIN]
        join_token: From `covey node join-token`, for a node that is given --nats instead of --join.
            [COVEY_JOIN_TOKEN]
        address: The address at which others reach this node's tasks. [COVEY_NODE_ADDRESS]
        label: KEY=VALUE; may be repeated. [COVEY_NODE_LABELS]
        cpu: Cores to offer to tasks. [COVEY_NODE_CPU]
        memory: Memory to offer, such as 8Gi. [COVEY_NODE_MEMORY]
        disk: Scratch space to offer, such as 100Gi. [COVEY_NODE_DISK]
        allow: Privileged features that tasks may use, separated by commas: process, host-paths,
            host-network, privileged, or all. Each amounts to root on the node. `process:team-a`
            allows one for that namespace only; repeat it for more namespaces. By default none.
            [COVEY_ALLOW]
        docker_socket: The path of the Docker Engine's socket, or `off` to run no containers. By
            default it is looked for in the usual places. [COVEY_DOCKER_SOCKET]
        network: The network's back end: mesh, engine, or auto for the mesh if this node can join
            it. [COVEY_NETWORK]
        leave: Instead of running, stop the node's tasks and remove its containers, links, routes
            and firewall rules from this machine. Its volumes stay. Stop its agent first.
    """
    from covey.agent.main import leave_machine, run_agent
    from covey.agent.settings import AgentSettings

    settings = AgentSettings.load(
        node_name=name,
        agent_dir=directory,
        join=join,
        join_token=join_token,
        node_address=address,
        node_labels=",".join(label) if label else None,
        node_cpu=cpu,
        node_memory=memory,
        node_disk=disk,
        allow=",".join(allow) if allow else None,
        docker_socket=docker_socket,
        network=network,
        region=region,
        nats_url=nats,
        metrics_listen=metrics_listen,
    )
    configure_logs("agent", settings.log_level)
    if leave:
        leave_machine(settings.agent_dir.absolute())
        print("The node's tasks and network are gone from this machine.")
        print("If `covey get nodes` lists it, remove it with `covey delete node`.")
    else:
        run_until_signalled(run_agent(settings))
