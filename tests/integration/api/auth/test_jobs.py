import pytest

from covey.client import Forbidden
from covey.schemas import Run


async def test_a_token_sees_only_the_jobs_and_runs_of_its_namespaces(client, bearer):
    heading = {"apiVersion": "covey/v1", "kind": "Job", "spec": {"task": {"command": "true"}}}
    own, other = await client.apply(
        heading | {"metadata": {"name": "seed", "namespace": name}} for name in ("shop", "bank")
    )
    viewer = await bearer("viewer", "viewer", "shop")
    assert [job.namespace for job in (await viewer.status()).jobs] == ["shop"]
    assert [run.metadata.name for run in await viewer.list(Run, job="seed")] == [own.run]
    assert (await viewer.why_run(own.run, namespace="shop")).job == "seed"
    for ask, name in (
        (viewer.status, "seed"),
        (viewer.why_job, "seed"),
        (viewer.why_run, other.run),
    ):
        with pytest.raises(Forbidden):
            await ask(name, namespace="bank")
