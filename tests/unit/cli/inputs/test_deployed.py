from covey.cli.inputs.deployed import reachable

ALLOWED = {"web": ["shop/*"], "db": ["shop/web", "shop/worker", "other/proxy"], "worker": []}


def test_a_member_reaches_what_admits_it_now():
    assert reachable("proxy", "shop", ["web", "db"], ALLOWED) == {"web"}
    assert reachable("worker", "shop", ["web", "db"], ALLOWED) == {"web", "db"}


def test_a_new_service_admits_it_only_if_all_others_do():
    assert reachable("proxy", "shop", ["new"], ALLOWED) == set()
    assert reachable("worker", "shop", ["new"], ALLOWED) == {"new"}
