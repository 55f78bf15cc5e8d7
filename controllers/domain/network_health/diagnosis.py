"""`covey network check`: from the nodes' answers to a verdict, with each cause and its cure."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from covey.controllers.domain.network_health.fleet import Fleet, Pair, grouped, nodes_named
from covey.controllers.domain.network_health.paths import explain_pairs, paths_to_try
from covey.controllers.domain.services.status_reasons import sentence
from covey.schemas import NodeState
from covey.schemas.api.network import Cause, NetworkCheck, NetworkFinding, NodeCheck
from covey.schemas.objects.network import Backend


@dataclass
class Answers:
    given: dict[str, NodeCheck] = field(default_factory=dict[str, NodeCheck])
    missing: dict[str, str] = field(default_factory=dict[str, str])
    """By node, why it gave none."""

    def failing(self, fleet: Fleet) -> tuple[set[Pair], set[Pair]]:
        """The pairs that pass nothing, and those that pass only small packets."""
        small_only = fleet.pairs((name, each.small_only) for name, each in self.given.items())
        silent = fleet.pairs((name, each.silent) for name, each in self.given.items())
        return silent - small_only, small_only

    def paths_to_try(self, fleet: Fleet) -> dict[str, list[str]]:
        silent, small_only = self.failing(fleet)
        return paths_to_try({p for p in silent | small_only if self.missing.keys().isdisjoint(p)})


def diagnose(fleet: Fleet, named: Collection[str], pings: Answers, paths: Answers) -> NetworkCheck:
    """`named` are the nodes that the user asked about. With none, it is about all."""
    chosen = set(named or fleet.nodes)
    silent, small_only = pings.failing(fleet)
    missing = paths.missing | pings.missing
    # A machine that has just died answers neither, and is not yet known to be down.
    alive = {pair for pair in silent if missing.keys().isdisjoint(pair)}
    tried = pings.paths_to_try(fleet)
    findings = [
        *explain_pairs(fleet, alive, small_only, tried, paths.given),
        *_of_answers(fleet, pings.given),
        *_unanswered(missing, {name for pair in silent for name in pair}),
        *fleet.findings(chosen, tested=pings.given),
        *_left_out(fleet, chosen, asked_for=bool(named)),
    ]
    mesh = [each for name, each in fleet.mesh.items() if name in chosen]
    asked = len(pings.given)
    report = NetworkCheck(
        healthy=all(finding.warning for finding in findings),
        summary="",
        nodes=len(chosen),
        on_mesh=len(mesh),
        pairs=asked * (len(fleet.mesh) - asked) + asked * (asked - 1) // 2,
        failed_pairs=len(silent | small_only),
        encrypted=fleet.plan.config.encrypted if mesh else None,
        wireguard=dict(Counter(each.wireguard for each in mesh if each.wireguard)),
        mtu=min((each.mtu for each in mesh if each.mtu), default=None),
        findings=tuple(sorted(findings, key=lambda finding: finding.warning)),
    )
    cut_short = any(a.failed > len(a.silent) + len(a.small_only) for a in pings.given.values())
    return replace(report, summary=" ".join(_summary(report, fleet, cut_short)))


def _of_answers(fleet: Fleet, given: Mapping[str, NodeCheck]) -> Iterator[NetworkFinding]:
    found: dict[NetworkFinding, list[str]] = {}
    for name, answer in given.items():
        for finding in answer.findings:
            found.setdefault(finding, []).append(name)
    for finding, names in found.items():
        message = f"{nodes_named(names)}: {finding.message}"
        yield replace(finding, nodes=tuple(names), message=message)
    if behind := tuple(n for n, each in given.items() if each.pinged < len(fleet.mesh) - 1):
        yield NetworkFinding(
            cause=Cause.TUNNEL,
            nodes=behind,
            message=f"{nodes_named(behind)}: not every other node is known there yet.",
            cure="If a node has just joined, check again. Otherwise read the agent's log.",
        )


def _unanswered(missing: Mapping[str, str], silent: set[str]) -> Iterator[NetworkFinding]:
    for reason, names in grouped(sorted(missing.items())):
        gone = silent.issuperset(names)
        yield NetworkFinding(
            cause=Cause.NO_ANSWER,
            nodes=names,
            message=f"{nodes_named(names)} could not be tested: {sentence(reason)}",
            cure="Pings from other nodes fail too, so check that the machine is up."
            if gone
            else "Check the agent, its connection to NATS, and that the dispatcher has a leader.",
        )


def _left_out(fleet: Fleet, chosen: set[str], *, asked_for: bool) -> Iterator[NetworkFinding]:
    statuses = {name: node.status for name, node in fleet.nodes.items() if name in chosen}
    if down := tuple(name for name, each in statuses.items() if each.state is NodeState.DOWN):
        yield NetworkFinding(
            cause=Cause.NODE_DOWN,
            nodes=down,
            message=f"{nodes_named(down)}: down, and so not tested.",
            cure="Check the machine and its agent. If it is gone, run `covey delete node NODE`.",
            warning=not asked_for and len(down) < len(statuses),
        )
    if old := tuple(n for n, each in statuses.items() if not (each.network or n in down)):
        yield NetworkFinding(
            cause=Cause.OLD_AGENT,
            nodes=old,
            message=f"{nodes_named(old)}: the agent is of a release that has no network.",
            cure="Upgrade Covey there, and restart the agent. Its tasks keep running.",
            warning=not fleet.apart_from_mesh(old),
        )
    others = {
        name: each
        for name, each in fleet.ready.items()
        if name in chosen and name not in fleet.mesh and not each.problem
    }
    if waiting := tuple(name for name, each in others.items() if each.backend is Backend.MESH):
        yield NetworkFinding(
            cause=Cause.OFF_MESH,
            nodes=waiting,
            message=f"{nodes_named(waiting)}: waiting for a subnet.",
            cure="Check that the allocator controller has a leader, with `covey status`.",
        )
    by_choice = tuple(name for name in others if name not in waiting)
    if by_choice and fleet.mesh:
        yield NetworkFinding(
            cause=Cause.OFF_MESH,
            nodes=by_choice,
            message=f"{nodes_named(by_choice)}: kept off the mesh by COVEY_NETWORK=engine.",
            warning=True,
        )


def _summary(report: NetworkCheck, fleet: Fleet, cut_short: bool) -> Iterator[str]:
    if not report.nodes:
        yield "There are no nodes."
        return
    if not report.healthy:
        yield "The network is not healthy."
    elif not report.findings:
        yield "All is well."
    pairs = f"{report.pairs} pair{'s' * (report.pairs != 1)} of nodes"
    if report.failed_pairs:
        yield f"{'At least ' * cut_short}{report.failed_pairs} of {pairs} failed."
    elif report.pairs:
        yield f"{pairs} passed small and full-size packets (MTU {report.mtu})."
    elif len(fleet.mesh) == report.on_mesh == 1:
        yield "One node is on the mesh, so there is no pair to test."
    elif not fleet.mesh and any(each.backend is Backend.ENGINE for each in fleet.ready.values()):
        yield (
            "No node is on the mesh, so there is no pair to test. Containers reach each other by "
            "name through their Docker Engine's own networks, which end at its machine."
        )
    if report.encrypted is False:
        yield "Traffic between nodes is not encrypted."
    elif report.wireguard:
        names = {"kernel": "the kernel's WireGuard", "wireguard-go": "wireguard-go"}
        used = [
            names[kind] + (f" on {count} of them" if len(report.wireguard) > 1 else "")
            for kind, count in sorted(report.wireguard.items())
        ]
        yield f"Traffic between nodes is encrypted by {' and '.join(used)}."
