"""What a run's task has of its service's and its job's network settings."""

from tests.support.controllers.jobs import JobWorld, job
from tests.support.objects import manifest


def test_a_job_s_extra_hosts_add_to_its_service_s():
    world = JobWorld(drivers=("process", "docker"))
    world.apply_all(
        manifest("web", task={"image": "web", "extraHosts": {"a": "192.0.2.1"}}),
        job(**{"from": "web"}, task={"command": ["work"], "extraHosts": {"b": "192.0.2.2"}}),
    )
    world.wait("1m")
    [task] = world.working()
    assert world.template(task).extra_hosts == {"a": "192.0.2.1", "b": "192.0.2.2"}


def test_a_run_with_another_image_stays_on_its_job_s_networks():
    world = JobWorld(drivers=("process", "docker"))
    world.apply_job(trigger="manual", task={"command": ["work"], "network": {"join": ["proxy"]}})
    world.start(image="tools")
    [task] = world.working()
    assert world.template(task).network.joined == ("proxy",)
