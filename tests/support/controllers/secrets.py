from covey.schemas import ServiceVersion
from tests.support.objects import manifest
from tests.support.secrets.objects import store_secret, uses


def set_secret(world, name="db"):
    return world.request(lambda d: store_secret(world.view, name, d, world.moment)).metadata.name


def in_use(world, service="web", secret="db"):
    versions = (world.view.get(ServiceVersion, task.version_key) for task in world.live(service))
    return {version.contents[f"secret/{secret}"] for version in versions}


def uids(world, service):
    return {task.metadata.uid for task in world.live(service)}


def propose(regions, command, **rules):
    rules |= {"regions": [{"name": name} for name in regions]}
    regions.propose("east", manifest(task={"command": [command]} | uses("db"), multiregion=rules))
