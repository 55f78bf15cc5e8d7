import pytest

from covey.controllers.domain.jobs import edits
from covey.controllers.domain.jobs.templates import spec_for_tasks
from covey.controllers.domain.volumes.slots import remove_volume
from covey.controllers.plan.runs import forecast
from covey.controllers.runtime.decision import Decision
from covey.controllers.scheduler.controller import Scheduler
from covey.schemas import Task, Volume
from covey.schemas.errors import NotAllowed
from covey.schemas.objects.claims import claims_of
from covey.schemas.objects.task import Cause
from tests.support.controllers.jobs import JobWorld, job
from tests.support.controllers.plan import plan_all
from tests.support.objects import manifest

MANAGER = {"constraints": ["node.labels.role == manager"]}


def sharing(*names, own=(), memory=None, **task):
    uses = [{"name": name, "path": name, "shared": True} for name in names or ["x"]]
    uses += [{"name": name, "path": name} for name in own]
    return {"volumes": uses, **({"resources": {"memory": memory}} if memory else {}), **task}


def homes(world):
    return {each.metadata.name: each.spec.node for each in world.view.all(Volume).values()}


def nodes(world, *names):
    return {task.node for name in names for task in world.live(name)}


def held(task):
    return task.placement.volumes["x"].uid


def delete_volume(world, name):
    volume = world.view.get(Volume, f"default/{name}")
    world.request(lambda decision: remove_volume(world.view, volume, decision))


def why(world, name):
    [task] = [task for task in world.wanted(name) if task.placement is None]
    return task.status.reason


@pytest.fixture
def world():
    """After every commit, each task that runs on a shared volume is on that volume's node."""
    world = JobWorld()

    def check():
        lying = {each.metadata.uid: each.spec.node for each in world.view.all(Volume).values()}
        for task in world.view.all(Task).values():
            holds = task.placement.volumes.values() if task.placement else ()
            assert all(lying.get(hold.uid, task.node) == task.node for hold in holds)

    world.observers.append(check)
    return world


def test_replicas_jobs_and_one_offs_all_get_the_one_directory(world):
    world.apply_all(
        manifest("a", replicas=3, task=sharing(own=["mine"])),
        manifest("b", replicas=2, task=sharing()),
        job("seed", task=sharing(command=["work"])),
    )
    world.wait("1m")
    world.start("a", command=("work",))
    [one_off], [seed] = world.working("a"), world.working("seed")
    tasks = [*world.live("a"), *world.live("b"), one_off, seed]
    assert len(tasks) == 7
    assert len({(task.node, held(task)) for task in tasks}) == 1
    assert list(one_off.placement.volumes) == ["x"]
    assert one_off.placement.volumes["x"].used
    assert sorted(homes(world)) == ["a.mine.1", "a.mine.2", "a.mine.3", "x"]


def test_racing_schedulers_cannot_both_make_a_volume(world):
    world.stopped.add("scheduler")
    world.apply("a", task=sharing())
    world.apply("b", mode="global", task=sharing())
    scheduler = Scheduler()
    decisions = [
        scheduler.reconcile(world.view, k, world.moment) for k in scheduler.keys(world.view)
    ]
    made = [new for each in decisions for _, new in each.changes if isinstance(new, Volume)]
    [home] = [each for each in made if each.spec.shared == "home"]
    rivals = [each for each in made if each is not home and claims_of(each) & claims_of(home)]
    assert [each.spec.node for each in rivals] == [home.spec.node]


def test_a_user_that_has_no_task_yet_ties_volumes_together_and_others_spread(world):
    world.apply_all(
        manifest("a", task=sharing("x")),
        manifest("b", task=sharing("y")),
        manifest("c", task=sharing("x", "y"), dependsOn={"a": "ready", "b": "ready"}),
        manifest("d", task=sharing("z")),
        manifest("e", task=sharing("w")),
    )
    world.wait("1m")
    assert len(world.live("c")) == len(nodes(world, "a", "b", "c")) == 1
    assert len(nodes(world, "a", "d", "e")) == 3


@pytest.mark.parametrize(
    "later",
    [
        manifest("b", task=sharing(), placement=MANAGER, dependsOn={"a": "ready"}),
        manifest("b", replicas=3, task=sharing(memory="4Gi"), dependsOn={"a": "ready"}),
        manifest(
            "b",
            task={"volumes": [*sharing()["volumes"], {"host": "/h", "path": "h"}]},
            dependsOn={"a": "ready"},
        ),
        job("b", task=sharing(command=["work"], memory="12Gi"), trigger="manual"),
        job("b", **{"from": "a"}, placement=MANAGER, trigger="manual"),
    ],
    ids=["constraint", "memory", "permission", "job", "job from a service"],
)
def test_the_home_suits_a_user_that_comes_later(world, later):
    world.add_node("node-9", memory="16Gi", labels={"role": "manager"}, allows=("host-paths",))
    world.deploy("ballast", placement=MANAGER, task={"resources": {"memory": "1Gi"}})
    world.apply_all(manifest("a", task=sharing()), later)
    world.wait("1m")
    assert homes(world) == {"x": "node-9"}


def test_a_home_leaves_room_for_what_another_group_has_yet_to_start(world):
    world.deploy("ballast", placement={"constraints": ["node.name == node-3"]}, replicas=3)
    world.set_availability("node-2", "cordoned")
    for name in "xy":
        world.apply_all(
            manifest(f"db-{name}", task=sharing(name, command=["unready"])),
            manifest(name, task=sharing(name, memory="6Gi"), dependsOn={f"db-{name}": "ready"}),
        )
    assert homes(world) == {"x": "node-1", "y": "node-3"}


def test_a_slot_s_own_volume_decides_the_home(world):
    on_3 = {"constraints": ["node.name == node-3"]}
    world.deploy("b", placement=on_3, task={"volumes": [{"name": "mine", "path": "mine"}]})
    world.apply_all(
        manifest("a", task=sharing()),
        manifest("b", task=sharing(own=["mine"]), dependsOn={"a": "ready"}),
    )
    world.wait("1m")
    assert homes(world) == {"b.mine.1": "node-3", "x": "node-3"}
    assert list(world.task(1, "b").placement.volumes) == ["x", "mine"]


def test_no_home_is_chosen_until_a_node_suits_all(world):
    world.apply_all(
        manifest("a", task=sharing()),
        manifest("b", task=sharing(), placement=MANAGER, dependsOn={"a": "ready"}),
    )
    assert "no node suits them all: b also needs a node where node.labels.role" in why(world, "a")
    world.apply("b", replicas=3, task=sharing(memory="3Gi"), dependsOn={"a": "ready"})
    assert "together they need 9Gi of memory" in why(world, "a")
    assert homes(world) == {}
    world.scale(2, "b")
    world.wait("1m")
    assert len(world.live("b")) == 2


def test_volumes_on_different_nodes_are_named(world):
    world.deploy("a", task=sharing("x"))
    world.deploy("b", task=sharing("y"))
    world.apply("c", task=sharing("x", "y"))
    assert "Its volumes are on different nodes: x on node-1, y on node-2." in why(world, "c")
    world.delete("b")
    delete_volume(world, "y")
    assert nodes(world, "c") == {"node-1"}


def test_a_global_service_has_one_on_each_node_and_the_home_is_one_of_them(world):
    world.deploy("g", mode="global", task=sharing())
    on = {task.node: held(task) for task in world.live("g")}
    assert len(set(on.values())) == 3
    world.deploy(
        "a", replicas=2, placement={"constraints": ["node.name == node-2"]}, task=sharing()
    )
    world.deploy("b", task=sharing())
    assert {held(task) for task in (*world.live("a"), *world.live("b"))} == {on["node-2"]}
    assert {task.node: held(task) for task in world.live("g")} == on


def test_a_global_service_finds_the_home_on_its_node(world):
    world.deploy("a", task=sharing())
    world.deploy("g", mode="global", task=sharing())
    assert held(world.task("node-1", "g")) == held(world.task(1, "a"))
    assert sorted(homes(world)) == ["x", "x..node-2", "x..node-3"]


@pytest.mark.parametrize("mode", ["replicated", "global"])
def test_a_renamed_service_waits_for_the_old_one_and_keeps_the_data(world, mode):
    on_2 = {"constraints": ["node.name == node-2"]}
    world.deploy("old", mode=mode, command="linger", task=sharing(), placement=on_2)
    [old] = world.live("old")
    world.stopped.add(f"{mode}-orchestrator")
    world.delete("old")
    [planned] = plan_all(world, manifest("new", task=sharing()))
    assert (planned.unfit, list(planned.volumes.reused.values())) == ((), [old.node])
    world.apply("new", task=sharing())
    world.resume(f"{mode}-orchestrator")
    world.wait("1m")
    assert "a task of the deleted service old, to exit" in why(world, "new")
    world.exit(old, 0)
    assert held(world.task(1, "new")) == held(old)


@pytest.mark.parametrize("obstacle", ["down", "cordoned", "full", "deleted"])
def test_no_empty_home_is_made_while_a_global_service_s_data_is_out_of_reach(world, obstacle):
    on_2 = {"constraints": ["node.name == node-2"]}
    world.deploy("old", mode="global", task=sharing(), placement=on_2)
    world.delete("old")
    if obstacle == "cordoned":
        world.set_availability("node-2", "cordoned")
    elif obstacle == "full":
        world.deploy("ballast", placement=on_2, task={"resources": {"memory": "7Gi"}})
    else:
        world.cut_off("node-2")
        world.wait("1m")
    if obstacle == "deleted":
        world.delete_node("node-2")
    world.apply("new", task=sharing(memory="2Gi"))
    world.wait("1m")
    assert homes(world) == {"x..node-2": "node-2"}
    assert "Its volume is on node-2, which" in why(world, "new")
    delete_volume(world, "x..node-2")
    assert homes(world) == {"x": world.task(1, "new").node}


def test_a_plan_does_not_promise_a_global_service_s_data_on_a_node_that_is_ruled_out(world):
    world.deploy(
        "g", mode="global", task=sharing(), placement={"constraints": ["node.name != node-3"]}
    )
    on_3 = manifest("a", task=sharing(), placement={"constraints": ["node.name == node-3"]})
    [planned] = plan_all(world, on_3)
    assert (planned.volumes.new, planned.volumes.reused) == (("x",), {})
    world.apply_all(on_3)
    assert homes(world)["x"] == "node-3"


@pytest.mark.parametrize("kind", ["job", "one-off"])
def test_a_new_user_waits_for_the_run_of_what_was_deleted(world, kind):
    if kind == "job":
        world.apply_all(job("old", task=sharing(command=["linger"])))
    else:
        world.deploy("old", task=sharing())
        world.start("old", command=("linger",))
    [old] = world.working("old")
    owner = world.job("old") if kind == "job" else world.service("old")
    world.request(lambda decision: decision.delete(owner))
    world.apply("new", task=sharing())
    world.wait("5s")
    assert f"It waits for {old.metadata.name}, a task of" in why(world, "new")
    world.exit(old, 0)
    assert held(world.task(1, "new")) == held(old)


def test_stop_first_never_overlaps_and_start_first_does(world):
    world.deploy(command="linger", task=sharing())
    running = world.record(lambda: sum(t.status.state == "running" for t in world.live()))
    old = world.task(1)
    world.apply(task=sharing(env={"A": "b"}))
    world.wait("1m")
    world.exit(old, 0)
    world.wait("1m")
    assert (max(running), world.task(1).status.state) == (1, "running")
    world.deploy(task=sharing(env={"A": "c"}), update={"order": "start-first"})
    assert (max(running), held(world.task(1))) == (2, held(old))


def test_users_wait_for_a_node_that_is_down_until_the_volume_is_deleted(world):
    world.deploy("a", task=sharing())
    world.cut_off("node-1")
    world.apply("b", task=sharing())
    world.wait("2m")
    assert "Its volume is on node-1, which is down." in why(world, "b")
    assert "`covey delete volume x`" in why(world, "a")
    delete_volume(world, "x")
    world.wait("1m")
    assert {world.task(1, "a").node, world.task(1, "b").node} == {homes(world)["x"]} != {"node-1"}


def test_a_drain_stops_every_replica_and_an_uncordon_brings_them_back(world):
    world.deploy(replicas=3, task=sharing())
    world.drain("node-1")
    world.wait("5s")
    assert world.live() == []
    assert {task.status.cause for task in world.wanted()} == {Cause.VOLUME}
    world.set_availability("node-1", "active")
    assert [task.node for task in world.live()] == ["node-1"] * 3


def test_a_volume_in_use_is_not_deleted(world):
    world.deploy("a", task=sharing())
    world.apply_all(job("seed", task=sharing(command=["work"])))
    world.delete("a")
    with pytest.raises(NotAllowed, match="wait for the run seed-"):
        delete_volume(world, "x")
    world.finish("seed")
    world.stopped.add("scheduler")
    world.apply("b", task=sharing())
    decision = Decision()
    remove_volume(world.view, world.view.get(Volume, "default/x"), decision)
    assert ("Task", world.task(1, "b").metadata.key) in decision.subjects()


def test_an_agent_that_awaits_its_upgrade_gets_no_home():
    world = JobWorld(nodes=1, features=("jobs", "init"))
    world.apply(task=sharing())
    assert "Upgrade the agent" in why(world, "web")
    assert homes(world) == {}


def test_a_plan_names_what_is_made_reused_and_left(world):
    world.deploy("a", task=sharing("x", "y"))
    world.deploy("b", task=sharing("y"))
    a, c = plan_all(world, manifest("a", task=sharing("z")), manifest("c", task=sharing("y")))
    assert (a.volumes.new, a.volumes.kept) == (("z",), {"x": "node-1"})
    assert c.volumes.reused == {"y": "node-1"}
    assert plan_all(world, manifest("b", replicas=2, task=sharing("y")))[0].volumes is None


def test_a_run_s_forecast_looks_past_a_deleted_service_but_not_past_a_full_home(world):
    def unfit(memory):
        seed = job("seed", task=sharing(command=["work"], memory=memory))
        run = edits.apply(world.view, seed, Decision(), world.moment).run
        _, found = forecast(world.view, run, spec_for_tasks(seed.spec), world.moment)
        return [each.cause for each in found]

    world.deploy("old", command="linger", task=sharing(memory="6Gi"))
    assert unfit("4Gi") == [Cause.VOLUME]
    world.delete("old")
    assert unfit("4Gi") == []
