from random import Random

from structlog.testing import capture_logs

from covey.bus.cache.view import View
from covey.cli.output.deployments import history_table
from covey.cli.output.events import event_line
from covey.controllers.domain.regions import plans
from covey.controllers.domain.rollouts.rollback import roll_back
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Deployment, Metadata, Node, Secret, Service, ServiceVersion
from covey.schemas.api.events import Event
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.kinds import KINDS, to_document
from covey.schemas.objects.node import Availability
from covey.schemas.objects.region import Region
from tests.support.api.regions import across
from tests.support.objects import document


async def test_each_change_names_who_asked(client, bearer, controllers):
    ann, bob = await bearer("ann", "deployer", "default"), await bearer("bob", "admin")

    async def author(kind, name):
        return (await client.get(kind, name)).metadata.changed_by

    await ann.apply([document()])
    await bob.scale("web", 3)
    await bob.pause("web")
    await ann.set_secret("key", "1")
    await controllers.write("dispatcher", None, Node(metadata=Metadata(name="n", uid="1")))
    await bob.set_availability("n", Availability.CORDONED)

    before = await controllers.position()
    await client.apply([document(replicas=3)])
    await client.pause("web")
    await client.set_secret("key", "1")
    await client.set_availability("n", Availability.CORDONED)
    assert await controllers.position() == before
    authors = [await author(*each) for each in ((Service, "web"), (Secret, "key"), (Node, "n"))]
    assert authors == ["bob", "ann", "bob"]

    await ann.resume("web")
    await bob.restart("web")
    await bob.set_secret("key", "2")
    event = Event(
        id="",
        source="",
        sequence="",
        type="covey.secret.updated",
        subject="default/key",
        data=to_document(await client.get(Secret, "key")),
    )
    assert event_line(event).endswith("(last edit by bob)")
    lines = history_table(await client.history("web")).splitlines()
    assert [line.split()[2] for line in lines[:3]] == ["BY", "ann", "bob"]
    asked = [line.partition(" at ")[0] for line in lines[3:]]
    assert asked == ["Version 1: pause by bob", "Version 1: resume by ann"]

    view, by_covey = await controllers.view(), Decision()
    moment = Moment(controllers.bus.now(), Random())
    roll_back(view, view.get(Service, "default/web"), 1, by_covey, moment)
    assert {change.new.metadata.changed_by for change in by_covey.changes} == {None}

    with capture_logs() as log:
        await ann.delete(Service, "web")
    assert ("ann", ["Service default/web"]) in [(n.get("by"), n.get("deleted")) for n in log]


async def test_a_rollout_names_its_author_in_every_region(client, west, bearer, controllers):
    ann = await bearer("ann", "deployer", "default", regions=["west"])
    bob = await bearer("bob", "admin", regions=["west"])
    assert (await client.get(Region, "west")).metadata.changed_by == "admin"
    await bob.apply([across("east", "west")])
    await ann.apply([across("east", "west", command="other")])
    news = (await controllers.view()).get(Federation, "default/web")
    await bob.steer_regions("pause", "web")
    name = (await client.get(Service, "web")).rollout.deployment
    deployment = await client.get(Deployment, name)
    assert deployment.metadata.changed_by == "ann"
    assert [(each.verb, each.by) for each in deployment.spec.requests] == [("pause", "bob")]

    there = Decision()
    moment = Moment(controllers.bus.now(), Random())
    plans.store_federation(View(KINDS.values()), news, "west", there, moment)
    authors = {type(change.new): change.new.metadata.changed_by for change in there.changes}
    assert [authors[kind] for kind in (Service, ServiceVersion, Deployment)] == ["ann@east"] * 3
