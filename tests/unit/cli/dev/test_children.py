"""When a child of `covey dev` is restarted."""

from covey.cli.dev.children import restart_delay


def test_the_restart_delay_doubles_to_a_limit_and_starts_over_after_a_stable_run():
    delays = [0.0]
    for _ in range(7):
        delays.append(restart_delay(delays[-1], lived=1))
    assert delays[1:] == [0.25, 0.5, 1, 2, 4, 8, 8]
    assert restart_delay(8, lived=60) == 0.25
