"""Objects as the API serves them. They pass through the real models, so no field is made up."""

from datetime import UTC, datetime

from covey.schemas import Deployment, Job, Run, Service, Task
from covey.schemas.api.regions import RegionalRollout
from covey.schemas.base import adapter, to_data
from covey.schemas.objects.kinds import to_document
from tests.support import objects

NOW = datetime.now(UTC)


def _document(kind, **parts):
    return to_document(adapter(kind).validate_python(parts))


def _metadata(name, owner=None, kind="Service", **more):
    owner = owner and {"kind": kind, "name": owner, "uid": f"uid-{owner}"}
    identity = {"name": name, "namespace": "default", "uid": f"uid-{name}"}
    return identity | {"owner": owner, "createdAt": NOW} | more


def service(name="web", replicas=3, version=1, labels=None, region=None, task=None, **status):
    counts = dict.fromkeys(("desired", "running", "ready", "upToDate"), replicas)
    return _document(
        Service,
        metadata=_metadata(name, labels=labels or {}),
        spec=objects.manifest(name, replicas=replicas, task=task or {}).spec,
        rollout={"version": version, "deployment": f"{name}-d{version}", "region": region},
        status={"health": "healthy", "since": NOW} | counts | status,
    )


def task(slot, service="web", version=1, node="node-1", spec=None, kind="Service", **status):
    wanted = {"service": service, "slot": slot, "epoch": version, "version": version}
    return _document(
        Task,
        metadata=_metadata(f"{service}-{slot}-v{version}", service, kind),
        spec=wanted | {"desired": "running"} | (spec or {}),
        placement=node and {"node": node, "cpu": 0.25, "memory": 2**28, "at": NOW},
        status={"state": "running", "ready": True} | status,
    )


def deployment(service="web", version=1, spec=None, **status):
    return _document(
        Deployment,
        metadata=_metadata(f"{service}-d{version}", service),
        spec={"service": service, "version": version} | (spec or {}),
        status={"state": "running", "progressAt": NOW} | status,
    )


def job(name="report", spec=None, paused=False, next_firing=None, last_run=None):
    summary = last_run and {"name": f"{name}-1", "due": NOW, "finishedAt": NOW} | last_run
    return _document(
        Job,
        metadata=_metadata(name),
        spec=spec or {},
        control={"since": NOW, "paused": paused},
        cursor={"next": next_firing},
        status={"lastRun": summary},
    )


def run(name="report-1", job="report", trigger="manual", command=("true",), **status):
    return _document(
        Run,
        metadata=_metadata(name, job, "Service" if trigger == "hook" else "Job"),
        spec={
            "job": job,
            "trigger": trigger,
            "due": NOW,
            "template": {"task": {"command": command}},
        },
        status=status,
    )


def node(name="node-1", **options):
    return to_document(objects.node(name, **options))


def region_row(name, state, report=None, **row):
    return {
        "name": name,
        "state": state,
        "report": {"state": state, "at": NOW} | (report or {}),
    } | row


def regional_rollout(*rows, verdict="open"):
    rollout = {
        "name": "web",
        "namespace": "default",
        "id": {"counter": 2, "origin": "west", "nonce": "n"},
        "verdict": verdict,
        "underWay": verdict == "open",
        "region": "west",
        "watched": True,
        "regions": rows,
    }
    return to_data(adapter(RegionalRollout).validate_python(rollout))
