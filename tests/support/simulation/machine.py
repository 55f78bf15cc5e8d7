"""A node: the agent's real session, over a model of its supervisor and of what really runs."""

from copy import deepcopy
from dataclasses import dataclass, replace

from covey.agent.session.state import Session
from covey.agent.session.workload import lease_of
from covey.agent.tasks.receipts import Receipts
from covey.agent.tasks.recovered import is_placeholder
from covey.bus.crypto.sealing import NOTICE, JoinEnvelope
from covey.schemas import ServiceSpec, TaskState
from covey.schemas.objects.network import TaskNetwork
from covey.schemas.objects.node import Capacity, Condition, ConditionType
from covey.schemas.objects.task import Cause, Sharing
from covey.schemas.objects.volume_inventory import HeldVolume, Inventory
from covey.schemas.protocol import Assignment, Join, NodeInfo, Report
from tests.support.objects import FEATURES
from tests.support.simulation.dispatcher import IDENTITY
from tests.support.simulation.network import ModelNetwork
from tests.support.simulation.volumes import shared_uids

CAPACITY = Capacity(cpu=2, memory=4 * 2**30, disk=4 * 2**30)


@dataclass(slots=True, eq=False)
class Run:
    assignment: Assignment
    spec: ServiceSpec
    report: Report
    alive: bool = False
    stopping: bool = False
    assigned: bool = True
    may_start: bool = True
    released: bool = False
    expires: float = 0.0
    images: dict | None = None
    awaits_images: bool = False
    network: TaskNetwork | None = None
    began: bool = False
    orphaned: bool = False

    @property
    def ticket(self):
        """Set for a run's task."""
        return self.assignment.ticket

    @property
    def slot(self):
        return self.assignment.service, self.assignment.slot


class Machine:
    """A program called `crash` exits soon while faults last. `linger` takes all its grace.
    While faults last, `missing` can be neither prepared nor started.

    A run's program exits after the seconds in its second word: with 1 if it is `fail`, at random
    if it is `flaky`, and otherwise with 0. While faults last, `hang` and `linger` do not exit.
    One that starts after them takes a second.
    """

    def __init__(self, region, name):
        self.region, self.name, self.clock = region, name, region.clock
        self.runs, self.freed, self.receipt_book = {}, set(), Receipts()
        self._receipt_file, self._volumes = b"", {}
        self.cut_off = self.disk_full = False
        self._boots = 0
        self.network = ModelNetwork(self)
        self.session = None
        self._due = float("inf")
        self.start_agent()

    def __str__(self):
        return f"{self.region.name} {self.name}"

    @property
    def connected(self):
        return not self.cut_off and self.region.bus_down_since is None

    @property
    def removed(self):
        return self.session is not None and self.session.removed

    def start_agent(self):
        if self.session is None:
            info = NodeInfo(
                address=self.name,
                capacity=CAPACITY,
                arch="amd64",
                os="linux",
                drivers=("process", "docker"),
                prepares=True,
                features=FEATURES,
                labels={"zone": "a"},
            )
            self._recover_receipts()
            place = f"boot-{self._boots}"
            secret, self.network.applied = IDENTITY.secret.hex(), 0
            self.session = Session(info, secret, self, self.clock.monotonic, place, self.network)
            self.fill_disk(self.disk_full)

    def fill_disk(self, full):
        self.disk_full = full
        if self.session:
            condition = Condition(type=ConditionType.DISK_FULL, message="Its disk is full.")
            self.session.set_conditions((condition,) * full)
            self._schedule_poll()

    def use_backend(self, backend):
        self.network.backend = backend
        self.network_changed()

    def network_changed(self):
        if self.session:
            self.session.network_changed()
            self._schedule_poll()

    def kill_agent(self):
        """Its tasks run on, and the runner enforces their leases."""
        if not self.removed:
            self.session = None
            for run in self.runs.values():
                run.may_start = False

    def lose_power(self):
        self.kill_agent()
        self._boots += 1
        stored = Receipts(self._receipt_file)
        for run in list(self.runs.values()):
            run.may_start = False
            if run.ticket and not stored.final(uid := run.report.uid):
                if uid not in stored:
                    continue  # It cannot have begun.
                run.report = Report(uid=uid, state=TaskState.STARTING)  # Its end was not synced.
                self.region.checks.runs.end_lost(run)
            self.end(run, TaskState.ORPHANED)

    def clone(self):
        """A copy of the running machine, with its memory, that goes on beside it."""
        kept = (self.region, self.clock)
        copy = deepcopy(self, {id(each): each for each in kept})
        self.region.machines[f"{self.name} copy"] = copy
        copy._due = float("inf")
        copy._schedule_poll()
        for run in copy.runs.values():
            if lease_of(run.spec):
                copy._watch_lease(run)
        return copy

    # The link

    def receive(self, envelope):
        if self.session and not self.removed:
            if envelope.startswith(NOTICE):
                self.session.join()
            else:
                self.session.receive(self.region.channel.open(None, envelope))
            self._schedule_poll()

    def _schedule_poll(self):
        if (due := self.session.due) < self._due:
            self._due = due
            self.clock.after(due - self.clock.time, self._poll, due)

    def _poll(self, due):
        if due != self._due:
            return
        self._due = float("inf")
        if not self.session:
            return
        for message in self.session.poll():
            if isinstance(message, Join) and self._volumes:
                message = replace(message, volumes=Inventory(held=(*self._volumes.values(),)))
            envelope = self.region.channel.seal(message)
            if isinstance(message, Join):
                key = self.name.encode().ljust(32)
                envelope = JoinEnvelope(key, IDENTITY.cluster, envelope).pack()
            if self.connected:
                self.clock.send(self.region.from_node, self.name, envelope)
        self._schedule_poll()

    # The workload

    def assign(self, assignment, spec, contents=None):
        uid = assignment.uid
        if not (run := self.runs.get(uid)):
            run = self.runs[uid] = Run(assignment, spec, Report(uid=uid, state=TaskState.STARTING))
            if final := self.receipt_book.final(uid):
                run.report = final
                self.session.report(final)
            elif assignment.started_before or uid in self.freed or is_placeholder(spec):
                self.end(run, TaskState.ORPHANED)
        if assignment.ticket:
            self.receipt_book.issue(assignment)
            self._note_in_receipt(run)
            if assignment.ticket.attempt.recovered:
                self.session.report(run.report)
        self._label_volumes(assignment)
        run.assigned = run.may_start = True
        run.orphaned = bool(assignment.orphaned)
        run.released, run.awaits_images = assignment.run, assignment.awaits_images
        if (image := spec.task.image) and not run.alive:
            run.images = assignment.images or {image: f"{image}@sha256:{self.region.build}"}
        if not assignment.wanted or assignment.ports != run.assignment.ports:
            self._stop(run)
        elif assignment.prepare:
            self._prepare(run)
        elif not run.alive:
            self._try_to_start(run, assignment.version)
        elif not run.stopping and run.report.version != assignment.version:
            self._report(run, TaskState.RUNNING, ready=True, version=assignment.version)

    def _label_volumes(self, assignment):
        for name, hold in assignment.volumes.items() if assignment.wanted else ():
            known = self._volumes.get(hold.uid)
            self._volumes[hold.uid] = HeldVolume(
                uid=hold.uid,
                namespace=assignment.namespace,
                service="",
                name=name,
                shared=Sharing.HOME if known and known.shared is Sharing.HOME else hold.shared,
                epoch=max(assignment.epoch, known.epoch if known else 0),
            )

    def retain(self, uids):
        for uid, run in list(self.runs.items()):
            run.assigned = uid in uids
            if not run.assigned:
                self.region.checks.runs.unassigned(self, run)
                self._stop(run)
                self._free(run)

    def renew(self, sent_at):
        for run in self.runs.values():
            lease = not run.report.state.finished and lease_of(run.spec)
            lapsed = run.alive and run.expires <= self.clock.time
            if lease and run.may_start and run.assigned and not lapsed:
                run.expires = max(run.expires, sent_at + lease)
                self._try_to_start(run)

    def reports(self):
        return [run.report for run in self.runs.values()]

    def receipts(self):
        return self.receipt_book.newest_first()

    @property
    def forgotten(self):
        return self.receipt_book.forgotten

    # Receipts, which reach the disk a moment after they are made

    def _note_in_receipt(self, run):
        if self.session:
            if run.report.state.finished:
                self.receipt_book.finish(run.report)
            self.clock.after(self.clock.latency() / 3, self._store_receipts, self.receipt_book)

    def _store_receipts(self, book):
        if self.session and book is self.receipt_book and (write := book.next_write()):
            self._receipt_file += write.data
            book.written(write)
            for run in list(self.runs.values()):
                if run.ticket:
                    self._try_to_start(run)

    def _recover_receipts(self):
        self.receipt_book = Receipts(self._receipt_file)
        for uid in self.receipt_book.unfinished():
            if (report := self.runs[uid].report).state.finished:
                self.receipt_book.finish(report)
        self.clock.after(0.001, self._store_receipts, self.receipt_book)

    # What really runs

    def _prepare(self, run):
        if run.report.state is TaskState.STARTING and self._preflight(run):
            self._report(run, TaskState.STARTING, prepared=True)

    def _preflight(self, run, version=None):
        if self.disk_full:
            self.end(run, TaskState.FAILED, Cause.NODE)
        elif run.spec.task.command[0] == "missing" and self.region.faults_active:
            self.end(run, TaskState.FAILED, Cause.PULL)
        elif run.awaits_images and run.report.images != run.images:
            self._report(run, TaskState.STARTING, version=version)
        return not (run.report.state.finished or run.awaits_images)

    def _try_to_start(self, run, version=None):
        if run.alive or run.report.state.finished or not (run.may_start and run.released):
            return
        if not self._preflight(run, version):
            return
        if run.ticket and not self.receipt_book.is_stored(run.report.uid):
            return
        if version:
            run.report = Report(uid=run.report.uid, state=TaskState.STARTING, version=version)
        fenced = lease_of(run.spec)
        if fenced and run.expires <= self.clock.time:
            return
        if any(o.alive and o.stopping and o.slot == run.slot for o in self.runs.values()):
            return
        abandoned = (o for o in self.runs.values() if o.alive and (o.orphaned or not o.assigned))
        if any(shared_uids(other) & shared_uids(run) for other in abandoned):
            return
        self.clock.log(self, f"starts {run.assignment.name}")
        self.region.checks.starting(self, run)
        run.alive = run.began = True
        run.network = self.network.attach(run.spec.task)
        self._report(run, TaskState.RUNNING, ready=True, version=run.report.version)
        if fenced:
            self._watch_lease(run)
        if run.ticket:
            seconds = float(run.spec.task.command[1])
            self.clock.after(seconds if self.region.faults_active else 1, self._exit, run)
            if timeout := run.ticket.timeout:
                self.clock.after(timeout.total_seconds(), self._stop, run, Cause.TIMEOUT)
        elif run.spec.task.command[0] == "crash" and self.region.faults_active:
            self.clock.after(self.clock.random.random() * 2, self.crash, run)

    def _exit(self, run):
        program = run.spec.task.command[0]
        if run.stopping or not run.alive:
            return
        if program in ("hang", "linger") and self.region.faults_active:
            self.clock.after(5, self._exit, run)
        elif program == "fail" or (program == "flaky" and self.clock.random.random() < 0.5):
            self.crash(run)
        else:
            self.end(run, TaskState.COMPLETED, code=0)

    def _watch_lease(self, run):
        if run.alive and run.expires > self.clock.time:
            self.clock.after(run.expires - self.clock.time, self._watch_lease, run)
        elif run.alive:
            self._stop(run, Cause.FENCED)

    def _stop(self, run, cause=None):
        if not run.alive:
            self.end(run, TaskState.STOPPED)
        elif not run.stopping:
            run.stopping = True
            takes = 0.001
            if run.spec.task.command[0] == "linger":
                takes = run.spec.task.stop.grace.total_seconds()
                self._report(run, TaskState.RUNNING, version=run.report.version)
            state = TaskState.FAILED if cause is Cause.TIMEOUT else TaskState.STOPPED
            code = 0 if run.ticket else None  # It handles the signal, which is no success.
            self.clock.after(takes, self.end, run, state, cause, code)

    def crash(self, run):
        self.end(run, TaskState.FAILED, Cause.EXIT, 1)

    def end(self, run, state, cause=None, code=None):
        if run.report.state.finished:
            return
        if run.alive:
            self.clock.log(self, f"{run.assignment.name} ends as {state}")
            self.region.checks.runs.ended(self, run, state)
        run.alive = False
        details = {"cause": cause, "exit_code": code, "version": run.report.version}
        unstarted = not run.began and state is not TaskState.ORPHANED
        self._report(run, state, unstarted=unstarted, **details)
        self._free(run)
        if run.stopping:
            for other in list(self.runs.values()):
                self._try_to_start(other)

    def _free(self, run):
        if not run.assigned and run.report.state.finished:
            if run.report.uid in self.receipt_book:
                if not self.session:
                    return
                self._store_receipts(self.receipt_book)
            self.runs.pop(run.report.uid, None)
            self.freed.add(run.report.uid)

    def _report(self, run, state, **details):
        pid = 1 if run.alive else None
        details |= {"images": run.images, "network": run.network}
        run.report = Report(uid=run.report.uid, state=state, pid=pid, **details)
        if state.finished and run.ticket:
            self._note_in_receipt(run)
        if self.session:
            self.session.report(run.report)
            self._schedule_poll()
