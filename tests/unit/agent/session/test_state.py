"""The session's rules for leases, order and removal, with no I/O."""

import math
from itertools import pairwise

from covey.agent.session.state import Session
from covey.schemas import ServiceSpec, TaskState
from covey.schemas.base import adapter
from covey.schemas.objects.node import Capacity
from covey.schemas.protocol import (
    Assignment,
    HeartbeatAck,
    NodeInfo,
    Refusal,
    Report,
    RunReceipt,
    Update,
    Welcome,
)

INFO = NodeInfo(address="a", capacity=Capacity(), arch="amd64", os="linux", drivers=("process",))
HEARTBEAT = 3
SPECS = {
    key: adapter(ServiceSpec).validate_python({"task": {"command": ["true"]}, "disconnect": rule})
    for key, rule in {
        "fence": {"policy": "fence", "after": "2s"},
        "wait": {"policy": "wait", "after": "2s"},
    }.items()
}


def task(uid, spec_key="fence", run=True):
    names = {"name": uid, "namespace": "default", "service": "web"}
    return Assignment(uid=uid, epoch=1, version=1, spec_key=spec_key, run=run, **names)


class Agent:
    def __init__(self):
        self.time, self.calls, self.renewals = 0.0, [], []
        self.held, self.forgotten = [], None
        self.session = Session(INFO, "secret", self, lambda: self.time)
        self.welcome("first")

    def assign(self, assignment, spec):
        self.calls.append((assignment.uid, assignment.run))

    def retain(self, uids):
        self.calls.append(set(uids))

    def renew(self, sent_at):
        self.renewals.append(sent_at)

    def reports(self):
        return []

    def receipts(self):
        return self.held

    def join(self):
        self.session.join()
        return self.session.poll()[0].nonce

    def welcome(self, name, **more):
        self.session.receive(Welcome(nonce=self.join(), session=name, heartbeat=HEARTBEAT, **more))
        self.updates = 0

    def update(self, *assigned, complete=True):
        self.updates += 1
        fields = {"assigned": assigned, "specs": SPECS, "complete": complete}
        self.session.receive(Update(session=self.session.id, number=self.updates, **fields))

    def sync(self):
        self.time = max(self.time, self.session.due)
        return self.session.poll()[-1]

    def hear(self, sync):
        self.time += 0.125
        self.session.receive(HeartbeatAck(session=sync.session, serial=sync.serial))

    def longest_pause(self, *, heard):
        times = []
        for _ in range(8):
            sync = self.sync()
            times.append(self.time)
            if heard:
                self.hear(sync)
        return max(later - earlier for earlier, later in pairwise(times))


def test_a_lease_runs_from_when_the_heartbeat_was_sent():
    agent = Agent()
    agent.update(task("a"))
    sync, sent_at = agent.sync(), agent.time
    agent.sync()
    for _ in range(2):
        agent.hear(sync)
    assert agent.renewals == [sent_at]


def test_only_a_heartbeat_sent_after_this_sessions_whole_set_renews():
    agent = Agent()
    agent.update(task("a"))
    stale = agent.sync()
    agent.welcome("second")
    agent.hear(stale)
    agent.hear(agent.sync())
    agent.update(task("b"), complete=False)
    agent.hear(agent.sync())
    early = agent.sync()
    agent.update(task("c"))
    agent.hear(early)
    assert agent.renewals == []
    agent.hear(agent.sync())
    assert len(agent.renewals) == 1


def test_heartbeats_and_retries_come_four_times_a_lease_until_the_task_has_ended():
    agent = Agent()
    agent.update(task("a"))
    assert agent.longest_pause(heard=True) == agent.longest_pause(heard=False) == 0.5
    agent.welcome("second")
    assert agent.longest_pause(heard=False) == 0.5
    agent.update(task("a", run=False))
    assert agent.longest_pause(heard=True) == 0.5
    agent.session.report(Report(uid="a", state=TaskState.STOPPED))
    agent.update(task("a", run=False))
    assert agent.longest_pause(heard=True) >= HEARTBEAT


def test_after_a_late_answer_it_waits_longer_before_repeating_itself():
    agent = Agent()

    def patience_after_an_answer_in(seconds):
        sync = agent.sync()
        agent.time += seconds - 0.125
        agent.hear(sync)
        unanswered, sent_at = agent.sync(), agent.time
        patience = agent.session.due - sent_at
        agent.hear(unanswered)
        return patience

    delays = (0.125, 1.25, 10, 0.125)
    assert [patience_after_an_answer_in(delay) for delay in delays] == [1, 2.5, HEARTBEAT, 1]


def test_other_policies_do_not_quicken_the_heartbeat():
    agent = Agent()
    agent.update(task("a", "wait"))
    assert agent.longest_pause(heard=True) >= HEARTBEAT


def test_the_workload_hears_of_all_that_must_stop_before_anything_that_is_to_start():
    agent = Agent()
    agent.update(task("new"), task("dropped"), complete=False)
    agent.update(task("old", run=False), task("dropped", run=False))
    everything = {"new", "old", "dropped"}
    assert agent.calls == [("old", False), ("dropped", False), everything, ("new", True)]


def test_only_a_removal_that_answers_the_current_join_stops_the_tasks():
    agent = Agent()
    agent.session.receive(Refusal(nonce="replayed", reason="deleted", removed=True))
    nonce = agent.join()
    agent.session.receive(Refusal(nonce="replayed", reason="deleted", removed=True))
    agent.session.receive(Refusal(nonce=nonce, reason="not now"))
    assert (agent.calls, agent.session.removed) == ([], False)
    agent.session.receive(Refusal(nonce=nonce, reason="deleted", removed=True))
    agent.session.join()
    agent.session.reconnected()
    agent.session.report(Report(uid="a", state=TaskState.STOPPED))
    assert (agent.calls, agent.session.due) == ([set()], math.inf)


def crowded_agent(starting):
    agent = Agent()
    for number in range(starting):
        agent.session.report(Report(uid=str(number), state=TaskState.STARTING))
    agent.hear(agent.sync())
    return agent


def test_among_many_starts_reports_wait_together_and_not_for_long():
    agent = crowded_agent(20)
    first_at = agent.time
    for uid in "012":
        agent.session.report(Report(uid=uid, state=TaskState.RUNNING))
        assert agent.session.poll() == []
        agent.time += 0.125
    assert [report.uid for report in agent.sync().reports] == ["0", "1", "2"]
    assert agent.time == first_at + 0.5


def test_a_failure_among_many_starts_and_the_last_starts_are_reported_at_once():
    for starting, state in ((20, TaskState.FAILED), (9, TaskState.RUNNING)):
        agent = crowded_agent(starting)
        agent.session.report(Report(uid="0", state=TaskState.RUNNING))
        assert agent.session.poll() == []
        agent.session.report(Report(uid="1", state=state))
        [sync] = agent.session.poll()
        assert [report.uid for report in sync.reports] == ["0", "1"]


def test_receipts_are_sent_a_page_at_a_time_and_only_when_asked_for():
    agent = Agent()
    agent.held, agent.forgotten = [RunReceipt(assignment=task(f"t{n}")) for n in range(450)], 7
    agent.welcome("second")
    assert agent.sync().receipts == ()
    agent.welcome("third", wants_receipts=True)
    pages = []
    for _ in range(3):
        first, repeat = agent.sync(), agent.sync()
        assert first.receipts == repeat.receipts
        agent.hear(first)
        agent.hear(repeat)
        pages.append(first)
    assert [receipt for page in pages for receipt in page.receipts] == agent.held
    assert [(page.more, page.forgotten) for page in pages] == [(True, 7), (True, 7), (False, 7)]
    after = agent.sync()
    assert (after.receipts, after.forgotten, after.more) == ((), None, False)


def test_the_next_page_of_receipts_does_not_wait_for_a_heartbeat():
    agent = Agent()
    agent.held = [RunReceipt(assignment=task(f"t{n}")) for n in range(201)]
    agent.welcome("second", wants_receipts=True)
    agent.hear(agent.sync())
    assert agent.session.due == agent.time
