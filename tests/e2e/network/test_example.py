"""examples/shop, unchanged, on three nodes of the mesh."""

import shutil

import pytest

from tests.support.network.machine import why_unavailable
from tests.support.shop import stack
from tests.support.shop.customer import Customer, copy_example
from tests.support.shop.images import PROGRAMS, load_images


def check_files_arrive_on_every_node(world, shop):
    """The machines share a disk, so the folder is taken away to show that none reads it."""
    files = {"/app/web.py": "app/web.py", "/run/secrets/db-password": "production-password.txt"}
    wanted = {path: (shop.folder / name).read_text() for path, name in files.items()}
    config = (shop.folder / "nginx.conf").read_text()
    away = shutil.copytree(shop.folder, shop.folder.with_name("away"))
    shutil.rmtree(shop.folder)
    for container in map(world.container, shop.running("web")):
        assert {path: container.path(path).read_text() for path in files} == wanted
    assert shop.sh("proxy", "cat /etc/nginx/conf.d/default.conf").stdout == config
    away.rename(shop.folder)


@pytest.mark.timeout(600)
def test_the_shop_through_its_life(new_world):
    if reason := why_unavailable(*PROGRAMS):
        pytest.skip(reason)
    # It needs none of the permissions that amount to root on a node.
    world = new_world(agents={"allow": ""}).start()
    nodes, folder = list(world.node.values()), copy_example(world.control.directory)
    load_images(nodes)
    world.await_mesh()
    staging, production = (
        stack.Shop(world, folder, stage, world.outside, nodes[0].address)
        for stage in ("staging", "production")
    )
    production.apply()

    stack.check_first_deployment(production)
    for node in nodes:
        assert "Order 1: tea" in Customer(world.outside, node.address, 8082).read()
    check_files_arrive_on_every_node(world, production)
    stack.check_only_the_back_network_reaches_the_database(production)
    stack.check_an_unchanged_apply_writes_nothing(production)
    stack.check_the_nightly_job(production)
    stack.check_staging_is_apart(staging, production)
    stack.check_an_edit_rolls_only_what_it_touches(production)
    stack.check_new_code_is_migrated_for_first(production)
    stack.check_pruning_keeps_the_data(production)
