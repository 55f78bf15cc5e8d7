"""examples/shop, unchanged, under `covey dev`."""

import httpx2
import pytest

from tests.support.cluster.region import Region
from tests.support.network.world import From
from tests.support.shop import stack
from tests.support.shop.customer import copy_example
from tests.support.waiting import eventually


class Dev(Region):
    def __init__(self, machine):
        super().__init__(machine.directory / ".local/state/covey/dev")
        self.covey = machine.covey
        machine.start_covey("dev", "dev", "--compact")
        eventually(lambda: "is ready" in machine.log("dev") or not machine.is_running("dev"), 150)
        self.http = httpx2.Client(
            base_url=self.info["api"],
            headers={"Authorization": f"Bearer {self.info['token']}"},
            transport=From(machine),
            timeout=30,
            trust_env=False,
        )


@pytest.mark.timeout(600)
def test_the_shop_through_its_life(request, laptop):
    dev, folder = Dev(laptop), copy_example(laptop.directory)
    request.addfinalizer(dev.disconnect)
    staging, production = (
        stack.Shop(dev, folder, stage, laptop, "127.0.0.1") for stage in ("staging", "production")
    )
    production.apply()

    stack.check_first_deployment(production)
    stack.check_only_the_back_network_reaches_the_database(production)
    stack.check_an_unchanged_apply_writes_nothing(production)
    stack.check_the_nightly_job(production)
    stack.check_staging_is_apart(staging, production)
    stack.check_an_edit_rolls_only_what_it_touches(production)
    stack.check_pruning_keeps_the_data(production)
