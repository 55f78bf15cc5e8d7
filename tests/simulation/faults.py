"""The large faults. Each ends by itself, and the small ones are the clock's `fault_rate`."""

from covey.schemas.objects.network import Backend

LONGEST = 35


class Faults:
    def __init__(self, clock, operator, theme):
        self._clock, self._random, self._operator = clock, clock.random, operator
        self._recoveries = []
        self._choices = [self._crash, self._freeze, self._restart_store, self._stop_bus]
        self._choices += [self._cut_all_nodes, self._fill_disk, self._leave_mesh]
        self._choices += [self._roll_back, self._cut_node] * 2 + [self._kill_agent, self._kill_task]
        after_starts = [self._forget_work] * 4 + [self._lose_node] * 2 + [self._restore, self._join]
        self._choices += {
            "jobs": after_starts,
            "schedules": after_starts,
            "hooks": after_starts,
            "hooks across": [self._cut_region, self._forget_work] * 3,
            "regions": [self._cut_region] * 5,
            "shared": [self._join, self._restore, *[self._forget] * 3],
            "fenced": [self._join, *[self._forget, self._cut_node] * 3],
        }.get(theme, [self._join, self._forget])

    def inject(self, region):
        region.build += 1  # The tags are pushed again.
        self._random.choice(self._choices)(region)

    def recover_all(self):
        for recovery in self._recoveries:
            self._recover(recovery)

    def _temporarily(self, who, what, undo, seconds=None):
        seconds = seconds or self._random.choice([1, 5, 10, 20, LONGEST])
        self._clock.log(who, f"FAULT: {what} for {seconds}s")
        self._recoveries.append([undo])
        self._clock.after(seconds, self._recover, self._recoveries[-1])

    @staticmethod
    def _recover(recovery):
        if recovery:
            recovery.pop()()

    def _machine(self, region):
        return self._random.choice(list(region.machines.values()))

    def _crash(self, region):
        region.crash(self._random.choice(region.processes))

    def _freeze(self, region):
        """A standby takes over, and the old leader wakes with its queue and its stale view."""
        name = self._random.choice([*(each.name for each in region.processes), "dispatcher"])
        if leader := region.leader(name):
            self._clock.log(f"{region.name} {name}", "FAULT: freezes")
            leader.frozen_until = self._clock.time + self._random.choice([2, 8, 14])
            if sum(each.name == name for each in region.processes) == 1:
                region.start_copy(name)

    def _restart_store(self, region):
        def come_back():
            region.store_down = False
            region.store.restart()

        if not region.store_down:
            region.store_down = True
            self._temporarily(f"{region.name} store", "is down", come_back)

    def _roll_back(self, region, lost=None):
        lost = lost or self._random.choice([1, 2, 4, 8, 16])
        self._clock.log(f"{region.name} store", f"FAULT: fails over, and loses {lost} commits")
        region.rewind(lost)

    def _restore(self, region):
        lost = self._random.randint(1, len(region.store.log))
        self._clock.log(f"{region.name} store", f"FAULT: is restored, and loses {lost} commits")
        region.rewind(lost, restore=True)

    def _forget_work(self, region):
        """The store forgets work that has just been asked for, and perhaps a node cannot say."""
        before = len(region.store.log)
        self._operator.ask_for_work(region)
        self._clock.run(self._random.choice([0.3, 1, 4]))
        if self._random.random() < 0.6:
            self._cut_node(region, self._latest_worker(region))
        since = max(1, len(region.store.log) - before)
        self._roll_back(region, max(self._random.randint(1, since) for _ in range(2)))

    def _lose_node(self, region):
        """One that has just been given work, and perhaps until its tasks are orphaned."""
        self._operator.ask_for_work(region)
        self._clock.run(0.3)
        self._cut_node(region, self._latest_worker(region), 2 * LONGEST)
        self._clock.run(self._random.choice([0, 30, 65]))

    @staticmethod
    def _latest_worker(region):
        starts = region.checks.runs.starts
        return region.machines[starts[-1].node] if starts else None

    def _forget(self, region):
        """Faults that chance alone would seldom line up: the store forgets all that a node was
        given lately, while the node is cut off, and an operator may then give up on it."""
        machine, log = self._machine(region), region.store.log
        self._cut_node(region, machine, LONGEST)
        self._roll_back(region, self._random.randint(1, len(log)))
        if self._random.random() < 0.5:
            self._operator.node_action(region, machine.name, "delete")
        self._operator.apply(region, self._random.choice(self._operator.names))

    def _stop_bus(self, region):
        def come_back():
            region.bus_down_since, region.bus_up_since = None, self._clock.time

        if region.bus_down_since is None:
            region.bus_down_since = self._clock.time
            self._temporarily(f"{region.name} bus", "is down", come_back)

    def _cut_node(self, region, machine=None, seconds=None):
        machine = machine or self._machine(region)
        machine.cut_off = True
        self._temporarily(
            machine, "is cut off", lambda: setattr(machine, "cut_off", False), seconds
        )

    def _cut_all_nodes(self, region):
        seconds = self._random.choice([10, 20, LONGEST])
        for machine in region.machines.values():
            self._cut_node(region, machine, seconds + self._random.random())

    def _fill_disk(self, region):
        machine = self._machine(region)
        machine.fill_disk(True)
        self._temporarily(machine, "has a full disk", lambda: machine.fill_disk(False))

    def _leave_mesh(self, region):
        machine = self._machine(region)
        machine.use_backend(Backend.ENGINE)
        self._temporarily(machine, "is off the mesh", lambda: machine.use_backend(Backend.MESH))

    def _cut_region(self, region):
        region.cut_off = True
        self._temporarily(region.name, "is cut off", lambda: setattr(region, "cut_off", False))

    def _kill_agent(self, region):
        machine = self._machine(region)
        fault = self._random.choice([machine.kill_agent, machine.lose_power])
        self._temporarily(machine, fault.__name__.replace("_", " "), machine.start_agent)
        fault()

    def _kill_task(self, region):
        machine = self._machine(region)
        if alive := [run for run in machine.runs.values() if run.alive]:
            machine.crash(self._random.choice(alive))

    def _join(self, region):
        if len(region.machines) < 4:
            region.add_machine()
