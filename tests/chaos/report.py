"""What a run prints: the faults, the work that went on meanwhile, and the results."""

from collections import Counter
from itertools import pairwise

from tests.chaos import memory
from tests.chaos.checks import objects_in, overlaps, slots
from tests.chaos.schedule import CUTS
from tests.chaos.workload import SERVICES

_SHOWN = 5


def report(outcome, timing):
    sections = _faults(outcome, timing), _work(outcome), _memory(outcome), _results(outcome)
    return "\n\n".join("\n".join(lines) for lines in sections)


def _faults(outcome, timing):
    faults = [injection.fault for injection in outcome.injections]
    on_nodes = sum(bool(fault.node) for fault in faults)
    long = sum(not fault.node and fault.seconds > timing.node_timeout for fault in faults)
    yield (
        f"{len(faults)} faults in {outcome.seconds:.0f} s: {on_nodes} on nodes, and "
        f"{len(faults) - on_nodes} in the control plane, {long} of them beyond the node timeout"
    )
    counts = Counter((f.role, "cut" if f.action in CUTS else f.action) for f in faults)
    leaders = Counter(
        injection.fault.role for injection in outcome.injections if injection.to_leader
    )
    yield f"  {'':24}{'kill':>7}{'freeze':>7}{'cut':>7}  on the leader"
    for _, role in sorted({(bool(fault.node), fault.role) for fault in faults}):
        cells = "".join(f"{counts[role, action] or '-':>7}" for action in ("kill", "freeze", "cut"))
        yield f"  {role:24}{cells}{leaders[role] or '-':>7}"


def _work(outcome):
    acknowledged = sum(write.acknowledged for write in outcome.writes)
    events, runs = outcome.events, outcome.runs
    rolled = {
        each["metadata"]["uid"]
        for each in objects_in(events, "deployment")
        if each["status"]["state"] == "successful" and each["spec"]["version"] > 1
        if each["spec"]["service"] in SERVICES
    }
    downs = {
        (node["metadata"]["name"], node["status"]["since"])
        for node in objects_in(events, "node")
        if node["status"]["state"] == "down"
    }
    handovers = [pair for slot in slots(runs, policy="fence") for pair in pairwise(slot)]
    forced = sum(old.release == new.release for old, new in handovers)
    sheltered = sum(map(len, slots(runs, side="sheltered")))
    doubled = len(overlaps([run for run in runs if run.service == "roaming-steady"], "replace"))
    yield "Meanwhile"
    reads = len(outcome.reads)
    yield f"  {acknowledged} of {len(outcome.writes)} writes acknowledged, {reads} reads checked"
    yield f"  {len(rolled)} rollouts completed, {len(events)} events, {len(downs)} nodes down"
    yield f"  {len(runs)} task processes, {sheltered} of them on sheltered nodes"
    yield f"  {len(handovers)} handovers of a fence slot, {forced} of them forced by a fault"
    yield f"  {doubled} overlaps in an exposed replace service that is never updated, as it allows"
    yield f"  settled {outcome.converged_in:.0f} s after the last fault"


def _memory(outcome):
    levels = memory.levels(outcome.samples)
    if not levels:
        yield f"Memory is not judged in a run of under {memory.SHORTEST_RUN} s."
        return
    yield f"{'Memory in MiB':36}{'middle':>7}{'end':>7}"
    for name, (middle, last) in sorted(levels.items()):
        yield f"  {name:34}{middle / memory.MIB:7.1f}{last / memory.MIB:7.1f}"


def _results(outcome):
    for invariant, problems in outcome.results.items():
        yield f"{'FAILED' if problems else 'ok':8}{invariant}"
        yield from (f"          {problem}" for problem in problems[:_SHOWN])
        if len(problems) > _SHOWN:
            yield f"          and {len(problems) - _SHOWN} more"
