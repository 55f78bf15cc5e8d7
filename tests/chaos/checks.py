"""The checks, as pure functions of the evidence. Each returns what it finds wrong."""

from collections import defaultdict
from itertools import combinations, pairwise

from tests.chaos.schedule import SHELTERED
from tests.chaos.workload import SERVICES

KINDS = ("service", "task", "node", "deployment")


def objects_in(events, kind):
    return [event["data"] for event in events if event["type"].split(".")[1] == kind]


def lost_writes(writes, reads, events):
    """A write that was not acknowledged may land at any time, so a read may find one."""
    published = {each["metadata"]["labels"]["write"] for each in objects_in(events, "service")}
    unsure = {(write.service, write.number) for write in writes if not write.acknowledged}
    return [
        f"write {write.number} to {write.service} is not in the feed"
        for write in writes
        if write.acknowledged and str(write.number) not in published
    ] + [
        f"{read.service} read {read.found} after write {read.expected} was acknowledged"
        for read in reads
        if read.found != read.expected and (read.service, read.found) not in unsure
    ]


def slots(runs, **traits):
    """The runs of each slot, oldest first, of the services that have these traits."""
    found = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.copy.first):
        if vars(SERVICES[run.service]).items() >= traits.items():
            found[run.service, run.copy.slot].append(run)
    return list(found.values())


def overlaps(runs, policy="fence"):
    return [
        f"{old.service}: {new.copy} began beside {old.copy}"
        for slot in slots(runs, policy=policy)
        for old, new in combinations(slot, 2)
        if new.copy.first <= old.copy.last
    ]


def fence_violations(runs):
    return overlaps(runs) + [
        f"{old.service}: the epoch did not rise from {old.copy} to {new.copy}"
        for slot in slots(runs, policy="fence")
        for old, new in pairwise(slot)
        if new.copy.epoch <= old.copy.epoch
    ]


def needless_restarts(runs, events):
    """On a sheltered node, only a new release is a reason for a slot to get a new process."""
    repeated = [
        f"{old.service}: release {old.release} ran as {old.copy} and again as {new.copy}"
        for slot in slots(runs, policy="replace", side="sheltered")
        for old, new in combinations(slot, 2)
        if old.release == new.release
    ]
    harmed = {
        f"{task['metadata']['name']} was {'lost' if status['lost'] else status['state']}": None
        for task in objects_in(events, "task")
        if (task.get("placement") or {}).get("node") in SHELTERED
        if (status := task["status"])["lost"] or status["state"] in ("failed", "orphaned")
    }
    return repeated + list(harmed)


def feed_problems(events, state, runs):
    """`state` has the API's objects by kind. Nothing here gives the feed a reason to reset."""
    problems = [
        f"event {new['sequence']} came after {old['sequence']}"
        for old, new in pairwise(events)
        if new["sequence"] <= old["sequence"]
    ]
    rebuilt = {}
    for event in events:
        _, kind, verb = event["type"].split(".")
        if verb == "reset":
            problems.append(f"the feed was reset: {event['data']['reason']}")
            rebuilt.clear()
            continue
        key = kind, event["data"]["metadata"]["name"]
        if (key in rebuilt) == (verb == "created"):
            problems.append(f"{kind} {key[1]} was {verb} out of turn, at {event['sequence']}")
        rebuilt[key] = event["data"]
        if verb == "deleted":
            del rebuilt[key]
    shown = {(kind, each["metadata"]["name"]): each for kind in state for each in state[kind]}
    problems += [
        f"the feed and the API differ on {kind} {name}"
        for kind, name in sorted(rebuilt.keys() | shown.keys())
        if kind in state and rebuilt.get((kind, name)) != shown.get((kind, name))
    ]
    told = {(task["spec"]["service"], task["spec"]["epoch"]) for task in objects_in(events, "task")}
    return problems + [
        f"{run.service}: {run.copy} ran, but is not in the feed"
        for run in runs
        if (run.service, run.copy.epoch) not in told
    ]


def unconverged(state, running):
    """`running` has the service and release of each task's process that exists, by pid."""
    problems = [
        f"node {node['metadata']['name']} is {node['status']['state']}"
        for node in state["node"]
        if node["status"]["state"] != "ready"
    ] + [
        f"deployment {each['metadata']['name']} is {each['status']['state']}"
        for each in state["deployment"]
        if each["status"]["state"] in ("pending", "running", "blocked")
    ]
    for service in state["service"]:
        name, status = service["metadata"]["name"], service["status"]
        if status["health"] != "healthy":
            problems.append(f"service {name} is {status['health']}")
        wanted = [int(service["metadata"]["labels"]["write"])] * status["desired"]
        releases = [release for owner, release in running.values() if owner == name]
        if releases != wanted:
            problems.append(f"service {name} runs releases {releases}, not {wanted}")
    stored = {t["status"]["pid"] for t in state["task"] if t["status"]["state"] == "running"}
    if differing := sorted(stored ^ running.keys()):
        problems.append(f"the store and the machine differ on processes {differing}")
    return problems
