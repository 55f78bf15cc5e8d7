from covey.api.server.limits import Capacity


def test_the_default_limit_holds_wherever_files_allow():
    assert Capacity.within(65_536, 2000).streams == 2000
    assert Capacity.within(1024, 2000) == (896, 358)
