"""Decides which agent holds a node when a copy of its machine has the same name and key.

Nothing on a disk tells a restarted agent from a clone. So the agent that holds the node is pinged,
and the newcomer is refused if it answers. A `Tenure` names one agent process's hold on the node.
"""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto

from covey.bus.cache.view import View
from covey.controllers.dispatcher.session import Session
from covey.controllers.domain.indexes import TasksByNode
from covey.controllers.domain.template_specs import fence_time, is_fenced, template_spec
from covey.schemas import Node, TaskState
from covey.schemas.objects.node import Condition, ConditionType, Tenure
from covey.schemas.objects.task import Cause
from covey.schemas.protocol import Join, Report

_WAIT_IN_SAME_PLACE, _WAIT_ELSEWHERE = 0.5, 3.0
"""How long the holder has to answer. An agent that restarts in place has leases to renew."""
_ANSWERS = 2
"""One heartbeat may have been on its way when its agent died."""
_FORGET_AFTER = 5.0
"""An agent repeats its join every two seconds."""
_ADVICE = "stop its agent, delete that agent's directory, and join it under another name"


class JoinOutcome(Enum):
    ADMIT = auto()
    WAIT = auto()
    REFUSE = auto()


@dataclass(slots=True)
class _Contender:
    join: Join
    first: float
    latest: float
    answers: int = 0
    """How often the holder has been heard since."""
    refusals: int = 0

    @property
    def is_clone(self) -> bool:
        claim = self.join.claim
        return self.answers >= _ANSWERS or (claim is not None and claim.refused)


class CloneGuard:
    """For one node: the agent that holds it, and the others that ask to join as it."""

    def __init__(self, tenure: Tenure | None, timeout: float) -> None:
        self.tenure = tenure
        """The tenure of the agent that holds the node."""
        self.offered: str | None = None
        """The id of the session that was last offered."""
        self._session: str | None = None
        self._timeout = timeout
        self._contenders: dict[str, _Contender] = {}

    @property
    def contested(self) -> bool:
        return bool(self._contenders)

    def is_holder(self, join: Join) -> bool:
        """Whether the join is the holder's. Agents that await an upgrade cannot be told apart."""
        claim, tenure = join.claim, self.tenure
        if claim is None or tenure is None:
            return claim is None and tenure is None
        # A machine that was restored from a snapshot has the tenure, but an earlier session.
        current = self._session is None or claim.session in (self._session, self.offered)
        return claim.tenure == tenure.id and current

    def begin(self, session: Session) -> None:
        self.tenure, self._session = session.tenure, session.id
        session.clone_condition = self.clone_condition()

    def contend(self, join: Join, now: float) -> None:
        contender = self._contenders.setdefault(join.nonce, _Contender(join, now, now))
        contender.join, contender.latest = join, now

    def holder_answered(self) -> bool:
        """Count a heartbeat of the holder's, and return whether it should be pinged again."""
        for contender in self._contenders.values():
            contender.answers += 1
        return not all(contender.is_clone for contender in self._contenders.values())

    def waiting(self, now: float) -> list[Join]:
        """The joins that have had no answer. Those that are no longer repeated are forgotten."""
        oldest = now - _FORGET_AFTER
        self._contenders = {n: each for n, each in self._contenders.items() if each.latest > oldest}
        return [contender.join for contender in self._contenders.values() if not contender.refusals]

    def decide(self, join: Join, session: Session | None, heard: float, now: float) -> JoinOutcome:
        """For a join that was passed to `contend`. `heard` is the holder's last heartbeat."""
        contender = self._contenders[join.nonce]
        unanswered = now - max(contender.first, heard)
        if contender.is_clone:
            # A pause of the holder's, or an outage that both sat through, must not hand it over.
            if unanswered <= self._timeout:
                contender.refusals += 1
                return JoinOutcome.REFUSE
        elif session or self.tenure:
            moved = self.tenure and join.claim and join.claim.place != self.tenure.place
            wait = _WAIT_ELSEWHERE if moved else _WAIT_IN_SAME_PLACE
            if unanswered < wait and now - heard < self._timeout / 2:
                return JoinOutcome.WAIT
        del self._contenders[join.nonce]
        return JoinOutcome.ADMIT

    def refusal(self, node: str, session: Session | None) -> str:
        where = f", at {session.info.address}" if session else ""
        return (
            f"another machine is running as node {node}{where}. If this one is the copy, "
            f"{_ADVICE}. If the other is, stop its agent, and this one gets in "
            f"{self._timeout:g}s later"
        )

    def clone_condition(self) -> Condition | None:
        """The node's condition while a refused agent keeps trying, which a late join does not."""
        for contender in self._contenders.values():
            claim = contender.join.claim
            if contender.refusals and (claim is None or claim.refused):
                message = (
                    f"A second machine, at {contender.join.info.address}, has this node's identity "
                    f"and is being refused. On the one that is a copy, {_ADVICE}."
                )
                return Condition(type=ConditionType.CLONED, message=message)
        return None


MAY_RUN_ELSEWHERE = "its node was restarted or copied, and its lease has yet to run out"


def earlier_leases(view: View, node: Node, session: Session, now: datetime) -> dict[str, datetime]:
    """The new `NodeStatus.earlier_leases`: those that the node's previous agent may still hold.

    A new agent may be on a copy of the machine, while the original is cut off and still running. So
    its report that a fenced task has ended, or has not begun, counts only once the lease is over.
    """
    tasks, leases = view.index(TasksByNode)[session.node], dict(node.status.earlier_leases)
    if session.tenure != node.status.tenure:
        same_machine = _same_machine(node, session)
        for uid, task in tasks.items():
            if task.finished or task.staged or not is_fenced(spec := template_spec(view, task)):
                continue
            if not same_machine or _could_be_from_a_clone(session.reports.get(uid)):
                until = now - session.silence_before + fence_time(spec)
                leases[uid] = max(until, leases.get(uid, until))
    return {
        uid: until
        for uid, until in leases.items()
        if until > now and uid in tasks and not _runs_here(session.reports.get(uid))
    }


def _same_machine(node: Node, session: Session) -> bool:
    """A best guess, since a copy of a running machine has the same boot and directory."""
    before, after = node.status.tenure, session.tenure
    cloned = any(each.type is ConditionType.CLONED for each in node.status.conditions)
    moved = before is not None and after is not None and before.place != after.place
    return not (moved or cloned or session.was_refused)


def _could_be_from_a_clone(report: Report | None) -> bool:
    """A clone that was never heard from has had no lease renewed, or lacks the task."""
    return report is not None and (
        report.state is TaskState.ORPHANED or report.cause is Cause.FENCED
    )


def _runs_here(report: Report | None) -> bool:
    return report is not None and report.state is TaskState.RUNNING and report.pid is not None
