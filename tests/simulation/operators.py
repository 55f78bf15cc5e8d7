"""What operators do: anything at all while faults last, and then what a stuck rollout asks for."""

from dataclasses import replace
from datetime import timedelta
from random import Random

from covey.controllers.domain import nodes
from covey.controllers.domain.regions import coordination, plans, requests
from covey.controllers.domain.rollouts import actions, start
from covey.schemas import Availability, Deployment, Metadata, Node, Service
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.gc import Sweep
from tests.support.objects import manifest
from tests.support.simulation.invariants import HOOK, require

_FENCES = [{"policy": "fence", "after": after} for after in ("12s", "24s")]
_POLICIES = [{}, {}, {}, *_FENCES, {"policy": "wait", "after": "8s"}]


class Operator:
    """With the theme `fenced` every service is fenced, and with `crowded` two fill the nodes.

    With `one-shot`, tasks end by themselves and are not restarted. With `shared`, two services
    use shared volumes, and one may be replaced by the other in one commit.
    """

    timings = ({}, {}, {}, {"delay": "3s"}, {"delay": "25s"}, {"firstMinHealthy": "0s"})

    def __init__(self, everywhere, random, theme):
        self._regions, self._pick = everywhere, random.choice
        # A stream of their own leaves the rest of each seed's scenario as it is.
        aside = Random(sum(random.getstate()[1]))
        self._timings = aside.choice(self.timings)
        self._window = aside.choice([None, None, "5s"])
        self._across = len(everywhere) > 1
        self._crowded = theme == "crowded"
        self._one_shot = theme == "one-shot"
        self._policies = _FENCES[1:] if theme == "fenced" else _POLICIES
        self._shared = theme == "shared"
        two = self._crowded or self._shared or (theme is None and random.random() < 0.3)
        self.names = ["web", "db"] if two else ["web"]
        self._specs = {name: self._first_spec() for name in self.names}
        if self._crowded:  # One waits for disk, while the other takes the memory that it needs.
            self._specs["web"] |= {"mode": "replicated", "replicas": 4}
            self._specs["web"]["task"] |= {"resources": {"memory": "1Gi"}, "disk": "3Gi"}
            self._specs["db"] |= {"mode": "replicated", "replicas": 1}
            self._specs["db"]["task"] |= {"resources": {"memory": "3Gi"}, "disk": "0"}

    def _first_spec(self):
        pick = self._pick
        spec = {"replicas": pick([1] if self._across else [1, 2, 2, 3])}
        return pick([spec, spec, {"mode": "global"}]) | {
            "task": self._task(),
            "disconnect": pick(self._policies),
            "restart": {
                "delay": "2s",
                "attempts": 0 if self._one_shot else pick([None, None, 0, 0, 1]),
                "window": self._window,
            },
        }

    def _task(self):
        pick, sizes = self._pick, ["0", "1Gi", "2Gi", "3Gi"]
        programs = ["run", "run", "linger", "linger", "crash", "missing"]
        programs += ["linger"] * 4 * self._shared
        task = {
            "command": ["crash" if self._one_shot else pick(programs), pick("123")],
            "image": pick([None, "app:1"]),
            "stop": {"grace": "2s"},
            "ports": pick([{}, {"http": {}}, {"http": {"host": 80}}]),
        }
        if self._shared:
            names = pick(["x", "x", "x", "y", "xy"])
            task["volumes"] = [{"name": name, "path": name, "shared": True} for name in names]
        resources = {"cpu": pick([0, 0, 0.5, 1.5]), "memory": pick(sizes)}
        return task | pick(
            [{"resources": resources, "disk": pick(sizes)}] + [{}] * (not self._crowded)
        )

    def _edited(self, name):
        pick, spec = self._pick, self._specs[name]
        spec |= pick(
            [
                {"task": self._task()},
                {"task": self._task()},
                {"restart": spec["restart"] | {"delay": pick(["1s", "3s"])}},
                {"placement": pick([{}, {"constraints": ["node.labels.zone == a"]}])},
                {"disconnect": pick(self._policies)},
            ]
        )
        return spec

    def _with_update(self, spec):
        pick = self._pick
        update = {"minHealthy": "1s", "deadline": "20s", "parallelism": pick([1, 2])}
        update["onFailure"] = pick(["rollback", "rollback", "halt"])
        update |= self._timings
        if spec["disconnect"] not in _FENCES:
            canaries = {"canaries": 1, "autoPromote": pick([True, False, False])}
            update |= pick([{}, {"order": "start-first"}, canaries])
        return spec | {"update": update}

    def begin(self, region):
        renames = self._shared and self._pick([True, False])
        for name in self.names[:1] if renames else self.names:
            self.apply(region, name, first=True)
        if renames:
            region.clock.after(self._pick([0.05, 1, 3]), self._rename, region, self.names[0])

    def act(self):
        region, name = self._pick(list(self._regions.values())), self._pick(self.names)
        if self._across:
            choices = [self.apply] * 4 + [self._act_across] * 5 + [self._delete_across]
        else:
            choices = [self.apply] * 4 + [self._act_on_rollout, self._act_on_node] * 3
            choices += [self._scale, self._scale, self._delete, self._collect]
            choices += [self._scale] * 8 * self._crowded
            choices += [self._rename] * 5 * self._shared
        self._pick(choices)(region, name)

    def apply(self, region, name, first=False):
        spec, pick = (
            self._with_update(self._specs[name] if first else self._edited(name)),
            self._pick,
        )
        if not self._across:
            wanted = manifest(name, **spec)
            region.request(f"apply {name} {spec}", lambda v, d, m: start.apply(v, wanted, d, m))
            return
        names = [each for each in self._regions if each == region.name or pick(range(8))]
        spec["multiregion"] = {
            "regions": [{"name": each} for each in names],
            "maxParallel": pick([0, 1, 1, 2]),
            "onFailure": pick(["fail-remaining", "fail-all", "fail-local"]),
        }
        self._propose(region, name, f"apply {name} {spec}", manifest(name, **spec))

    def _rename(self, region, name):
        [other] = set(self.names) - {name}
        wanted = manifest(other, **self._with_update(self._specs[name]))

        def decide(view, decision, moment):
            if service := view.get(Service, f"default/{name}"):
                decision.delete(service)
            start.apply(view, wanted, decision, moment)

        region.request(f"replace {name} with {other}", decide)

    def _delete_across(self, region, name):
        self._propose(region, name, f"delete {name}", None)

    def _propose(self, region, name, what, wanted):
        """The pre-check reaches the regions that it can, and the others are skipped."""
        heard, key = [region, *region.reachable_peers()], f"default/{name}"
        skip = self._regions.keys() - {each.name for each in heard}
        if not skip and self._pick(range(4)) == 0:
            skip = {self._pick(heard[1:]).name}
        skip = sorted(skip)

        def decide(view, decision, moment):
            known = plans.merge_all(each.view.get(Federation, key) for each in heard)
            if known or wanted:
                news = plans.propose(known, key, wanted, region.name, moment, skip=skip, adopt=True)
                plans.store_federation(view, news, region.name, decision, moment)

        region.request(f"{what}, skipping {skip}", decide)

    def _act_across(self, region, name):
        verb = self._pick(["pause", "pause", "resume", "promote", "abort", "unblock", "skip"])
        only = self._pick([*self._regions] + [None] * 4 * (verb != "skip"))
        self._ask_across(region, name, verb, only)

    def _ask_across(self, region, name, verb, only=None):
        def decide(view, decision, moment):
            federation = view.get(Federation, f"default/{name}")
            if federation and federation.plan.manifest:
                decision.guard(federation, "plan", "ledger")
                requests.request(federation, verb, only, decision)

        region.request(f"{verb} {name} in {only or 'every region'}", decide)

    def _ask(self, region, name, what, act):
        def decide(view, decision, moment):
            if service := view.get(Service, f"default/{name}"):
                decision.guard(service, "metadata")
                act(view, service, decision, moment)
            for old, new in decision.changes:
                hooked = not old and isinstance(new, Deployment) and new.spec.hook
                require(not hooked, HOOK, f"it is asked to {what}", new or old)

        region.request(f"{what} {name}", decide)

    def _act_on_rollout(self, region, name):
        verb = self._pick(["pause", "resume", "promote", "abort", "undo", "restart"])
        self._ask(region, name, verb, getattr(actions, verb))

    def _scale(self, region, name):
        to = self._pick(range(4))
        self._ask(region, name, f"scale to {to}", lambda v, s, d, m: start.scale(v, s, to, d, m))

    def _delete(self, region, name):
        self._ask(region, name, "delete", lambda v, service, d, m: d.delete(service))

    def _collect(self, region, name):
        if not region.view.all(Sweep):
            region.request("gc", lambda v, d, m: d.create(Sweep(metadata=Metadata(name="gc"))))

    def _act_on_node(self, region, _):
        what = self._pick([*Availability, Availability.DRAINING, "label", "delete"])
        self.node_action(region, self._pick(list(region.machines)), what)

    def node_action(self, region, name, what):
        def decide(view, decision, moment):
            if (node := view.get(Node, name)) is None:
                return
            if what == "delete":
                nodes.remove_node(node, decision, moment)
            elif what == "label":
                labels = {} if node.metadata.labels else {"zone": "a"}
                decision.update(node, metadata=replace(node.metadata, labels=labels))
            else:
                nodes.set_availability(node, what, decision, moment, timedelta(seconds=10))

        region.request(f"node {name}: {what}", decide)

    def unblock_rollouts(self, region):
        """Only what the documentation tells an operator to do about a rollout that waits."""
        for name, machine in region.machines.items():
            if machine.removed:  # The store may have forgotten its deletion.
                self.node_action(region, name, "delete")
            elif self._shared and (node := region.view.get(Node, name)) and node.spec.drain_by:
                self.node_action(region, name, Availability.ACTIVE)  # Its volumes' users wait.
        for deployment in region.view.all(Deployment).values():
            spec, status = deployment.spec, deployment.status
            if status.state.finished:
                continue
            verb = "resume" if spec.paused else "promote" if status.awaiting_promotion else None
            verb = "abort" if status.awaiting_node else verb
            if spec.rollout:
                hopeless = coordination.cannot_succeed(
                    region.view.get(Federation, deployment.service_key)
                )
                if verb := "abort" if hopeless else verb:
                    self._ask_across(region, spec.service, verb)
            elif verb:
                self._ask(region, spec.service, verb, getattr(actions, verb))
