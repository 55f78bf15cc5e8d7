"""Stored objects in a line each, for a replay and for a violated invariant."""

from dataclasses import fields

from covey.schemas import Deployment, Job, Node, Run, Service, Task
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.network import NodeSubnet, ServiceAddress
from covey.schemas.objects.receipts import ReceiptCall


def describe(obj):
    return " ".join(map(str, filter(None, (type(obj).__name__, obj.metadata.name, *_facts(obj)))))


def _facts(obj):
    match obj:
        case Task(spec=spec, status=status, placement=placement):
            yield f"v{spec.version} {spec.desired}/{status.state}"
            yield placement and f"on {placement.node} {placement.ports or ''}".strip()
            yield from _flags(spec, "surge", "replaces", "paced", "gave_up", "spent")
            yield spec.attempt and " ".join(_values(spec.attempt, but="job"))
            yield from _flags(status, "prepared", "ready", "lost", "unstarted")
            yield status.reason
        case Service(status=status):
            yield f"v{obj.rollout.version} {status.health} {status.ready}/{status.desired}"
            yield status.reason
        case Deployment(spec=spec, status=status):
            yield f"v{spec.version} {status.state}"
            yield from _flags(spec, "paused", "promoted", "aborted", "gated")
            yield from _flags(status, "awaiting_promotion", "cleared")
            yield status.reason
        case Job(control=control, cursor=cursor, status=status):
            yield f"v{control.version} {status.outcomes}"
            yield from _flags(control, "paused")
            yield cursor.next and f"next at {cursor.next:%M:%S}"
        case Run(spec=spec, status=status):
            yield f"{spec.trigger} {status.state}"
            yield from _flags(spec, "recovered", "cancelled_by")
            yield from _flags(status, "admitted", "version", "closed")
            yield from _values(status.slots)
            yield status.reason
        case ReceiptCall(spec=spec):
            yield from _flags(spec, "listening")
            yield f"awaits {list(spec.awaited)}, and has not heard {list(spec.unheard)}"
        case Node():
            yield f"{obj.status.state} {obj.spec.availability} {obj.metadata.labels}"
        case NodeSubnet(spec=spec):
            yield spec.subnet
        case ServiceAddress(spec=spec):
            yield spec.address
        case Federation(plan=plan, ledger=ledger):
            yield f"plan {plan.id.counter} from {plan.id.origin}"
            yield from (f"{name}={report.state}" for name, report in sorted(ledger.reports.items()))
            for name in _flags(ledger.requests, "skipped", "aborted", "unblocked"):
                yield f"{name}={','.join(sorted(getattr(ledger.requests, name)))}"


def _values(part, but=None):
    names = _flags(part, *(each.name for each in fields(part) if each.name != but))
    return [f"{name}={getattr(part, name)}" for name in names]


def _flags(part, *names):
    return [name for name in names if getattr(part, name)]
