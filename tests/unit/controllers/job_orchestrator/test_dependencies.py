"""`dependsOn`: start order within an apply, and waiting with nothing running."""

import pytest

from covey.cli.wait.deployment import Deploying, check_deployed
from covey.cli.wait.loop import Pending, Succeeded
from covey.cli.wait.run import check_applied
from covey.controllers.domain.jobs import edits
from covey.controllers.domain.regions import plans
from covey.controllers.domain.services.findings import findings
from covey.schemas import Service
from covey.schemas.manifest.problems import InvalidManifest
from covey.schemas.objects.federation import Federation
from tests.support.controllers.jobs import job, runs_of
from tests.support.controllers.regions import Regions
from tests.support.objects import manifest

READY = {"db": "ready"}


def db(command="db"):
    return manifest("db", task={"command": [command]})


def web(command="web", **spec):
    return manifest(task={"command": [command]}, **{"dependsOn": READY} | spec)


def order(world):
    return [name.partition("-")[0] for name in world.fleet.started]


def test_a_first_install_starts_in_order(world):
    app = web(dependsOn=READY | {"seed": "completed"}, update={"before": {"command": ["x"]}})
    world.apply_all(app, job(dependsOn=READY), db())
    assert (order(world), world.status().health) == (["db"], "progressing")
    world.wait("1m")
    world.finish()
    world.finish("web")
    world.wait("1m")
    assert (order(world), world.status().health) == (["db", "seed", "web", "web"], "healthy")


def test_started_does_not_wait_for_the_check(world):
    world.apply_all(web(dependsOn={"db": "started"}), db("unready"))
    assert order(world) == ["db", "web"]


def test_dependents_in_the_same_apply_fail_with_a_deployment_that_is_rolled_back(world):
    world.apply_all(db(), web())
    world.wait("1m")
    before = world.task(1).metadata.uid
    world.apply_all(db("crash"), web("two"), job(dependsOn=READY))
    world.wait("1m")
    reason = "It depends on db, whose deployment did not succeed."
    assert world.deployment(version=2).status.reason.startswith(reason)
    assert (world.last().state, world.last().reason) == ("failed", reason)
    assert world.task(1).metadata.uid == before


def test_a_deployment_fails_with_a_job(world):
    world.apply_all(web(dependsOn={"seed": "completed"}), job())
    world.finish(code=1)
    assert (world.deployment().status.state, world.tasks()) == ("failed", [])
    service = world.view.get(Service, "default/web")
    assert "Apply the manifest again" in findings(world.view, service, world.moment.now)[-1].text


def test_another_applys_rollout_holds_nothing_up(world):
    world.apply_all(db(), web())
    world.wait("1m")
    world.apply("db", command="pulling")
    world.apply_all(web("two"))
    world.wait("1m")
    assert world.deployment().status.state == "successful"


def test_with_nothing_running_it_waits_and_spends_no_restarts(world):
    world.apply_all(db(), web(replicas=2, restart={"attempts": 1}))
    world.wait("1m")
    world.set_ready(world.task(1, "db"), False)
    assert len(world.live()) == 2
    world.crash(1)
    world.wait("10s")
    assert len(world.live()) == 2
    world.stopped.add("replicated-orchestrator")
    world.crash(1)
    world.crash(2)
    world.resume("replicated-orchestrator")
    world.wait("1h")
    assert (world.live(), world.status().health) == ([], "down")
    assert world.status().reason.endswith("It waits for db to be ready.")
    world.set_ready(world.task(1, "db"), True)
    assert len(world.live()) == 2


def test_an_update_leaves_no_slot_empty_because_a_dependency_is_down(world):
    world.apply_all(db(), web())
    world.wait("1m")
    world.set_ready(world.task(1, "db"), False)
    world.apply_all(web("two"))
    assert [task.spec.version for task in world.live()] == [2]


def test_a_job_that_fails_later_does_not_keep_a_service_down(world):
    world.apply_all(web(dependsOn={"seed": "completed"}), job())
    world.finish()
    world.wait("1m")
    world.apply_job(task={"command": ["crash"]})
    world.crash(1)
    world.wait("1m")
    assert world.status().health == "healthy"


def test_the_last_good_version_heals_without_what_only_the_new_one_needs(world):
    world.deploy(command="one")
    world.apply_all(
        job(), web("two", dependsOn={"seed": "completed"}, update={"onFailure": "halt"})
    )
    for _ in ("while it waits", "after it has halted"):
        world.crash(1)
        world.wait("1m")
        assert [task.spec.version for task in world.live()] == [1]
        for task in world.working():
            world.exit(task, 1)


def test_it_says_that_its_dependency_awaits_promotion(world):
    world.apply_all(db(), web())
    world.wait("1m")
    world.apply_all(manifest("db", task={"command": ["two"]}, update={"canaries": 1}), web("two"))
    assert world.deployment().status.reason == "It waits for the deployment of db."
    world.wait("1m")
    assert world.deployment().status.reason.endswith("db, whose canaries await promotion.")


@pytest.mark.parametrize("depends_on", [{}, {"web": "started"}])
def test_a_job_from_a_service_in_the_same_apply_gets_the_new_version(world, depends_on):
    world.deploy(command="one")
    report = job(**{"from": "web", "dependsOn": depends_on})
    world.apply_all(report, manifest(task={"command": ["two"]}))
    world.wait("1m")
    assert world.template(world.working()[0]).command == ("two",)


@pytest.mark.parametrize(
    ("manifests", "path", "message"),
    [
        ([web(dependsOn={"stoer": "ready"})], "spec.dependsOn.stoer", 'did you mean "store"?'),
        ([web(dependsOn={"store": "completed"})], "spec.dependsOn.store", "never completes"),
        ([web(dependsOn={"seed": "ready"}), job()], "spec.dependsOn.seed", "write completed"),
        ([web(dependsOn={"web": "ready"})], "spec.dependsOn.web", "web -> web"),
        ([manifest("disk", dependsOn={"store": "ready"})], "spec.dependsOn.store", "disk -> store"),
        (
            [job(**{"from": "web"}), web(dependsOn={"seed": "completed"})],
            None,
            "use its update.before",
        ),
        ([job(**{"from": "nothing"})], "spec.from", 'no service "nothing"'),
        ([job("store")], "metadata.name", "jobs share names with services"),
        (
            [job(**{"from": "store", "task": {"readOnly": True}})],
            "spec.task.readOnly",
            "(with the task of store)",
        ),
    ],
)
def test_what_cannot_work_is_refused_with_its_field(world, manifests, path, message):
    world.apply_all(manifest("disk"), manifest("store", dependsOn={"disk": "ready"}))
    with pytest.raises(InvalidManifest) as caught:
        world.apply_all(*manifests)
    (problem,) = caught.value.problems
    assert message in problem.message
    assert path is None or (problem.path, problem.document) == (path, 0)


def test_a_longer_cycle_is_named_in_its_order(world):
    chain = [manifest(a, dependsOn={b: "ready"}) for a, b in ("ab", "bc", "ca")]
    with pytest.raises(
        InvalidManifest, match=r"a -> b -> c -> a|b -> c -> a -> b|c -> a -> b -> c"
    ):
        world.apply_all(*chain)


def propose_both(regions, command, db_rules=None):
    """In one apply in the east. Returns the two services' plans."""
    east, rules = regions["east"], {"regions": [{"name": name} for name in regions]}

    def propose(name, wanted, **options):
        known = east.view.get(Federation, key := f"default/{name}")
        news = plans.propose(known, key, wanted, "east", east.moment, **options)
        east.request(lambda d: plans.store_federation(east.view, news, "east", d, east.moment))
        return news

    db_rules = rules | (db_rules or {})
    first = propose("db", manifest("db", task={"command": [command]}, multiregion=db_rules))
    app = web(f"for-{command}", multiregion=rules | {"onFailure": "fail-local"})
    return first, propose("web", app, awaits=("db",), awaited=[first])


def run_both(regions):
    for _ in range(20):
        for world in regions.values():
            for news in list(world.view.all(Federation).values()):
                for other in regions.values():
                    other.hear(news)
            world.wait("2s")


def test_a_region_that_hears_of_the_dependent_first_waits_for_the_dependency():
    regions = Regions(("east", "west"))
    for command in ("one", "two"):
        _, news = propose_both(regions, command)
        regions["west"].hear(news)
        assert "rollout of db to reach" in regions.deployment("west").status.reason
        run_both(regions)
        assert regions.states() == ["successful"] * 2


def test_a_dependent_fails_in_a_region_that_its_dependency_never_reached():
    regions = Regions(("east", "west"))
    propose_both(regions, "one")
    run_both(regions)
    propose_both(regions, "crash", {"maxParallel": 1})
    run_both(regions)
    assert (regions.states(), regions.commands()) == (["failed"] * 2, [{"for-one"}] * 2)


def test_a_region_does_not_await_what_was_applied_only_in_another():
    regions = Regions(("east", "west"))
    for world in regions.values():
        world.deploy("db")
    regions["west"].apply("db", command="unready", update={"canaries": 1})
    rules = {"regions": [{"name": name} for name in regions]}
    regions.propose("east", web(multiregion=rules), awaits=("db",))
    regions.run("30s")
    assert regions.states() == ["successful"] * 2


def test_a_job_fails_with_a_rollout_that_ends_before_its_regions_turn():
    regions = Regions(("east", "west"))
    regions.deploy()
    regions.apply("west", "crash", maxParallel=1)
    west, report = regions["west"], job(**{"from": "web"})
    west.request(lambda d: edits.apply(west.view, report, d, west.moment, ("web",)))
    regions.run("30s")
    assert runs_of(west, "seed")[0].status.reason.endswith("whose deployment did not succeed.")


def test_only_the_first_unknown_names_get_a_guess(world):
    users = [manifest(f"user-{n}", dependsOn={"stoer": "ready"}) for n in range(12)]
    with pytest.raises(InvalidManifest) as caught:
        world.apply_all(manifest("store"), *users)
    guessed = ["did you mean" in problem.message for problem in caught.value.problems]
    assert guessed == [True] * 10 + [False] * 2


def test_an_apply_does_not_wait_for_what_follows_canaries(world):
    def release(command):
        store = manifest("db", task={"command": [command]}, update={"canaries": 1})
        seed = job(task={"command": [command]}, dependsOn=READY)
        world.apply_all(store, seed, web(command, dependsOn={"seed": "completed"}))
        world.wait("1m")

    def results():
        deploying = Deploying(world.deployment(), world.service())
        checked = check_deployed(join, deploying), check_applied(join, world.runs()[-1])
        return [type(each) for each in checked]

    def join(*words):
        return " ".join(words)

    release("one")
    world.finish()
    world.wait("1m")
    release("two")
    assert results() == [Succeeded, Succeeded]
    assert world.deployment().status.awaiting_promotion_of == "db"
    world.rollout("promote", "db")
    assert results() == [Pending, Pending]
