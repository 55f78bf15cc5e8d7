"""The init steps of a hook or a one-off, which come from its service."""

from covey.controllers.domain.jobs.templates import spec_for_tasks
from covey.schemas import JobSpec
from covey.schemas.manifest.models.job import JobTask
from tests.support.manifests import HEAD, read

WEB = f"""{HEAD}\
spec:
  task:
    image: shop:1
    ports: {{http: {{container: 80}}}}
    volumes: [{{name: data, path: /data}}]
    init: [{{command: [render, "{{{{.Ports.http}}}}"], env: {{PORT: "{{{{.Ports.http}}}}"}}}}]
"""


def test_a_step_gets_a_port_s_number_and_the_run_s_image_but_not_the_slot_s_volume():
    job = JobSpec(task=JobTask(image="shop:2", command=("migrate",)))
    step = spec_for_tasks(job, read(WEB)[0].spec).task.programs["init-1"]
    assert (step.image, step.command, step.env) == ("shop:2", ("render", "80"), {"PORT": "80"})
    assert not step.volumes
